// Finds the code that may run after a SETEND has made the CPU big-endian.
#include <algorithm>
#include <set>

#include "arch/stub/code_file.h"

namespace boardtap::arch::stub {
namespace {

constexpr size_t kMaxFollowed = 65536;  // Instructions.
constexpr uint32_t kMaxStretchLength = 1024;

enum class Order : uint8_t { Unchanged, Little, Big };

Order order_set_by(const Instruction& it, bool is_thumb) {
  const uint32_t big = is_thumb ? 0x8 : 0x200;
  if ((it.bits & ~big) != (is_thumb ? 0xb650 : 0xf1010000)) return Order::Unchanged;
  return (it.bits & big) != 0 ? Order::Big : Order::Little;
}

}  // namespace

// Follows every way on from `start`, and into what it calls, until a SETEND LE.
void CodeFile::read_byte_order(uint32_t start) {
  std::vector<uint32_t> ways{start};
  std::set<uint32_t> seen;
  while (!ways.empty() && seen.size() < kMaxFollowed) {
    const uint32_t at = ways.back();
    ways.pop_back();
    const std::optional<Instruction> it = instruction(at);
    if (!it || !seen.insert(at).second) continue;
    big_endian_.insert(it->address);
    if (order_set_by(*it, at % 2 == 1) == Order::Little) continue;
    if (it->jumps()) ways.push_back(it->target);
    // In Thumb code, an IT may have given it a condition.
    const std::optional<Instruction> before = instruction(at - 2);
    const bool may_go_on = at % 2 == 1 && before && before->kind == Instruction::Kind::IfThen;
    if (it->falls_through() || may_go_on) ways.push_back(at + it->size);
    if (it->kind == Instruction::Kind::Leave || it->kind == Instruction::Kind::Table) {
      leaves_big_endian_.insert(it->address);
    }
  }
}

void CodeFile::find_big_endian_code() {
  for (const Segment& segment : segments_) {
    const auto size = static_cast<uint32_t>(segment.is_code ? segment.bytes.size() : 0);
    for (uint32_t into = 0; into + 2 <= size; into += 2) {
      if (segment.bytes[into + 1] != '\xb6' && segment.bytes[into + 1] != '\x02') continue;
      const uint32_t at = segment.address + into;
      const bool is_thumb = segment.bytes[into + 1] == '\xb6';
      const std::optional<Instruction> it = instruction(at + (is_thumb ? 1 : 0));
      if (it && order_set_by(*it, is_thumb) == Order::Big &&
          (is_thumb ? starts_instruction(at) && is_undone(at + 1) : at % 4 == 0)) {
        read_byte_order(it->end() + (is_thumb ? 1 : 0));
      }
    }
  }
}

// Two bytes of data can look like Thumb's SETEND BE, but are seldom followed by a SETEND LE.
bool CodeFile::is_undone(uint32_t address) const {
  for (uint32_t at = address - 1; at < address + kMaxStretchLength; at += 2) {
    if ((word(at).value_or(0) & 0xffff) == 0xb650) return true;
  }
  return false;
}

bool CodeFile::may_return_big_endian(uint32_t function) const {
  return std::ranges::any_of(functions_at(function), [&](const Function* each) {
    const auto leave = leaves_big_endian_.lower_bound(function & ~1U);
    return leave != leaves_big_endian_.end() && *leave < (function & ~1U) + each->size;
  });
}

}  // namespace boardtap::arch::stub
