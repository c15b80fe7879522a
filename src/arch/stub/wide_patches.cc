#include "arch/stub/wide_patches.h"

#include <algorithm>
#include <cstring>

namespace boardtap::arch::stub {
namespace {

constexpr uint32_t kJumpByX16 = 0xd61f0200;
constexpr uint32_t kJumpByX17 = 0xd61f0220;
constexpr uint32_t kTableStart = 0xa9bf7bf0;  // stp x16, x30, [sp, #-16]!

int64_t signed_field(uint32_t word, uint32_t low, uint32_t width) {
  const int64_t sign = int64_t{1} << (width - 1);
  return (int64_t{word >> low & ((1U << width) - 1)} ^ sign) - sign;
}

bool is_call(uint32_t word) { return word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000; }

uint32_t size_of(const CodeFile& file, uint32_t entry) {
  uint32_t size = 0;
  for (const Function* function : file.functions_at(entry)) size = std::max(size, function->size);
  return size;
}

}  // namespace

std::optional<WideOperand> wide_operand(uint32_t instruction) {
  const auto words = [&](uint32_t low, uint32_t width, bool is_branch) {
    return WideOperand{signed_field(instruction, low, width) * 4, ((1U << width) - 1) << low,
                       is_branch};
  };
  if ((instruction & 0x7c000000) == 0x14000000) return words(0, 26, true);
  if (instruction >> 24 == 0x54 || (instruction & 0x7e000000) == 0x34000000) {
    return words(5, 19, true);
  }
  if ((instruction & 0x7e000000) == 0x36000000) return words(5, 14, true);
  if ((instruction & 0x3b000000) == 0x18000000) return words(5, 19, false);
  if ((instruction & 0x1f000000) != 0x10000000) return std::nullopt;
  const int64_t distance = signed_field(instruction, 5, 19) * 4 + (instruction >> 29 & 3);
  return WideOperand{instruction >> 31 != 0 ? distance * 4096 : distance};
}

uint32_t wide_patch_address(const CodeFile& file, uint32_t entry) {
  const uint32_t first = file.word(entry).value_or(0);
  const bool is_pad = first == kSignWithA || first == kSignWithB || (first & ~0xc0U) == 0xd503241f;
  return is_pad ? entry + 4 : entry;
}

std::optional<std::string> make_wide_patch(const CodeFile& file, const Probe& probe, Patch& patch) {
  const uint32_t address = wide_patch_address(file, probe.address);
  const std::optional<uint32_t> word = file.word(address);
  if (!word || address % 4 != 0) return "it is not at an instruction";
  if ((*word & 0x3f800000) == 0x08000000) return "an atomic operation starts there";
  if (*word >> 24 == 0xd4) return "a thread may be waiting in the system call there";
  if ((*word & 0x3b000000) == 0x18000000 || is_call(*word)) {
    return "an instruction there cannot run at another address";
  }
  patch = {false, *word, {{.address = address, .bits = *word}}, {probe}};
  return std::nullopt;
}

bool loops_to_wide_patch(const CodeFile& file, uint32_t entry) {
  const uint32_t patched = wide_patch_address(file, entry);
  for (uint32_t at = entry; at < entry + size_of(file, entry); at += 4) {
    const uint32_t word = file.word(at).value_or(0);
    const std::optional<WideOperand> operand = wide_operand(word);
    if (!operand || !operand->is_branch || is_call(word)) continue;
    if (at + operand->distance == entry || at + operand->distance == patched) return true;
  }
  return false;
}

bool copies_wide_link(const CodeFile& file, uint32_t entry) {
  for (uint32_t at = entry; at < entry + size_of(file, entry); at += 4) {
    const uint32_t word = file.word(at).value_or(0);
    if ((word & ~31U) == 0xaa1e03e0) return true;  // mov xN, x30
    if (is_call(word)) break;
  }
  return false;
}

// The head of the PLT runs once for each symbol at most, and GCC's start-up files have a jump that
// only transactional memory reaches. Any other entry of the PLT would slow its function down.
std::optional<WideTrigger> find_wide_trigger(const CodeFile& file,
                                             const std::set<uint32_t>& taken) {
  std::optional<WideTrigger> best;
  int best_rank = 0;
  for (const Segment& segment : file.segments()) {
    for (uint32_t into = 16; segment.is_code && into + 4 <= segment.bytes.size(); into += 4) {
      uint32_t words[5];
      std::memcpy(words, &segment.bytes[into - 16], sizeof words);
      int rank = 0;
      if (words[4] == kJumpByX16 && (words[3] & ~0x1f0000U) == 0xaa0003f0) rank = 2;  // mov x16
      if (words[4] == kJumpByX17 && (words[3] & 0xffc003ff) == 0x91000210) {          // add x16
        rank = words[0] == kTableStart ? 3 : 1;
      }
      if (rank <= best_rank || taken.contains(segment.address + into)) continue;
      best = WideTrigger{segment.address + into, words[4] == kJumpByX16 ? 16U : 17U};
      best_rank = rank;
    }
  }
  return best;
}

}  // namespace boardtap::arch::stub
