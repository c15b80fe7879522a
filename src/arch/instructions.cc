#include "arch/instructions.h"

#include <bit>
#include <cstring>

namespace boardtap::arch {
namespace {

constexpr uint32_t kAlways = 14;
// From an IT to the last of its four instructions.
constexpr size_t kMaxItReach = 14;

template <class Word>
uint32_t load(std::string_view code, size_t at) {
  Word word = 0;
  std::memcpy(&word, &code[at], sizeof word);
  return word;
}

uint32_t field(uint32_t word, int low, int width) { return (word >> low) & ((1U << width) - 1); }

int64_t signed_field(uint32_t word, int low, int width) {
  const int64_t sign = int64_t{1} << (width - 1);
  return (field(word, low, width) ^ sign) - sign;
}

Instruction decode_arm64(uint32_t word) {
  if ((word & 0xfc000000) == 0x14000000) {  // b
    return {.falls_through = false, .branch = signed_field(word, 0, 26) * 4};
  }
  if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {  // b.cond, cbz
    return {.branch = signed_field(word, 5, 19) * 4};
  }
  if ((word & 0x7e000000) == 0x36000000) return {.branch = signed_field(word, 5, 14) * 4};  // tbz
  if ((word & 0xfeff0000) == 0xd61f0000) {                                                  // br
    return {.falls_through = false, .is_computed_jump = true};
  }
  const bool is_return = (word & 0xffff0000) == 0xd65f0000;
  const bool is_trap = (word & 0xffe0001f) == 0xd4200000;
  return {.falls_through = !is_return && !is_trap};
}

Instruction decode_arm(uint32_t word) {
  const uint32_t condition = field(word, 28, 4);
  if (condition > kAlways) return {};
  Instruction result{.is_predicated = condition != kAlways};
  const bool writes_pc = field(word, 12, 4) == 15;
  const bool is_load = (word & 0x0c100000) == 0x04100000 && (word & 0x02000010) != 0x02000010;
  const bool is_arithmetic = field(word, 26, 2) == 0 && (word & 0x02000090) != 0x00000090;
  const bool is_test_or_system = is_arithmetic && field(word, 23, 2) == 2;
  bool leaves = true;
  if (field(word, 24, 4) == 0xa) {  // b
    result.branch = signed_field(word, 0, 24) * 4 + 8;
  } else if ((word & 0x0ffffff0) == 0x012fff10 || (word & 0x0ffffff0) == 0x01a0f000) {  // bx, mov
    result.is_computed_jump = field(word, 0, 4) != 14;
  } else if (writes_pc && (is_load || (is_arithmetic && !is_test_or_system))) {
    result.is_computed_jump = field(word, 16, 4) != 13;
  } else {
    const bool pops_pc = (word & 0x0e108000) == 0x08108000;
    const bool is_trap = (word & 0x0ff000f0) == 0x07f000f0;
    leaves = pops_pc || is_trap;
    result.is_comparison = is_test_or_system && field(word, 20, 1) == 1;
  }
  result.falls_through = !leaves || result.is_predicated;
  return result;
}

bool starts_wide(uint32_t half) { return half >= 0xe800; }

Instruction decode_narrow(uint32_t half) {
  Instruction result{.size = 2};
  if ((half & 0xf000) == 0xd000 && field(half, 8, 4) < kAlways) {  // b<cond>
    result.branch = signed_field(half, 0, 8) * 2 + 4;
  } else if ((half & 0xf500) == 0xb100) {  // cbz
    result.branch = (field(half, 9, 1) << 6 | field(half, 3, 5) << 1) + 4;
  } else if ((half & 0xf800) == 0xe000) {  // b
    result.branch = signed_field(half, 0, 11) * 2 + 4;
    result.falls_through = false;
  } else if ((half & 0xff87) == 0x4700 || (half & 0xff87) == 0x4687) {  // bx, mov pc
    result.is_computed_jump = field(half, 3, 4) != 14;
    result.falls_through = false;
  } else {
    result.falls_through = (half & 0xff00) != 0xbd00 && (half & 0xff00) != 0xde00;  // pop, udf
  }
  return result;
}

Instruction decode_wide(uint32_t first, uint32_t second) {
  const uint32_t sign = field(first, 10, 1);
  const uint32_t j1 = field(second, 13, 1);
  const uint32_t j2 = field(second, 11, 1);
  const uint32_t low = field(second, 0, 11);
  if ((first & 0xf800) == 0xf000 && (second & 0xd000) == 0x9000) {  // b.w
    const uint32_t top = sign << 2 | (j1 ^ sign ^ 1) << 1 | (j2 ^ sign ^ 1);
    const uint32_t halves = top << 21 | field(first, 0, 10) << 11 | low;
    return {.falls_through = false, .branch = signed_field(halves, 0, 24) * 2 + 4};
  }
  if ((first & 0xf800) == 0xf000 && (second & 0xd000) == 0x8000 && field(first, 6, 4) < kAlways) {
    const uint32_t halves = sign << 19 | j2 << 18 | j1 << 17 | field(first, 0, 6) << 11 | low;
    return {.branch = signed_field(halves, 0, 20) * 2 + 4};
  }
  const bool is_table = (first & 0xfff0) == 0xe8d0 && (second & 0xffe0) == 0xf000;
  const bool loads_pc = (first & 0xff70) == 0xf850 && field(second, 12, 4) == 15;
  const bool pops_pc = (first & 0xffd0) == 0xe890 && field(second, 15, 1) == 1;
  return {.falls_through = !is_table && !loads_pc && !pops_pc,
          .is_computed_jump = is_table || (loads_pc && field(first, 0, 4) != 13)};
}

// What follows a halfword that cannot begin a wide instruction is always a start.
bool starts_instruction(std::string_view code, size_t at) {
  bool is_start = true;
  for (; at >= 2 && starts_wide(load<uint16_t>(code, at - 2)); at -= 2) is_start = !is_start;
  return is_start;
}

bool is_in_it_block(std::string_view code, size_t at) {
  for (size_t back = 2; back <= kMaxItReach && back <= at; back += 2) {
    const uint32_t half = load<uint16_t>(code, at - back);
    const uint32_t mask = field(half, 0, 4);
    if ((half & 0xff00) != 0xbf00 || mask == 0 || !starts_instruction(code, at - back)) continue;
    int left = 4 - std::countr_zero(mask);
    for (size_t next = at - back + 2; next < at; --left) {
      next += starts_wide(load<uint16_t>(code, next)) ? 4 : 2;
    }
    return left > 0;
  }
  return false;
}

}  // namespace

std::optional<Instruction> decode(InstructionSet set, std::string_view code, size_t at) {
  const size_t left = at < code.size() ? code.size() - at : 0;
  if (set != InstructionSet::Thumb) {
    if (left < 4) return std::nullopt;
    const uint32_t word = load<uint32_t>(code, at);
    return set == InstructionSet::Arm ? decode_arm(word) : decode_arm64(word);
  }
  if (left < 2) return std::nullopt;
  const uint32_t first = load<uint16_t>(code, at);
  if (starts_wide(first) && left < 4) return std::nullopt;
  Instruction result =
      starts_wide(first) ? decode_wide(first, load<uint16_t>(code, at + 2)) : decode_narrow(first);
  result.is_predicated = is_in_it_block(code, at);
  result.falls_through |= result.is_predicated;
  return result;
}

}  // namespace boardtap::arch
