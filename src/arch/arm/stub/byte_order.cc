// Finds the code that may run after a SETEND has made the CPU big-endian.
#include <algorithm>
#include <set>

#include "arch/arm/stub/code_file.h"

namespace boardtap::arch::arm {
namespace {

constexpr size_t kMaxFollowed = 65536;  // Instructions.
constexpr uint32_t kMaxStretchLength = 1024;

bool sets_order(const std::optional<Placed>& it, bool is_big) {
  return it && it->op == Op::SetEndian && (it->immediate != 0) == is_big;
}

}  // namespace

// Follows every way on from `start`, and into what it calls, until a SETEND LE.
void CodeFile::read_byte_order(uint32_t start) {
  std::vector<uint32_t> ways{start};
  std::set<uint32_t> seen;
  while (!ways.empty() && seen.size() < kMaxFollowed) {
    const uint32_t at = ways.back();
    ways.pop_back();
    const std::optional<Placed> it = instruction(at);
    if (!it || !seen.insert(at).second) continue;
    big_endian_.insert(it->address);
    if (sets_order(it, false)) continue;
    if (it->jumps()) ways.push_back(it->destination);
    // In Thumb code, an IT may have given it a condition.
    const std::optional<Placed> before = instruction(at - 2);
    const bool is_in_block = at % 2 == 1 && before && before->kind == Placed::Kind::IfThen;
    if (it->may_go_on() || is_in_block) ways.push_back(at + it->size);
    if (it->kind == Placed::Kind::Leave || it->op == Op::BranchTable) {
      leaves_big_endian_.insert(it->address);
    }
  }
}

void CodeFile::find_big_endian_code() {
  for (const stub::Segment& segment : contents().segments) {
    const auto size = static_cast<uint32_t>(segment.is_code ? segment.bytes.size() : 0);
    for (uint32_t into = 0; into + 2 <= size; into += 2) {
      // This byte of a SETEND BE spares decoding all of the file twice.
      if (segment.bytes[into + 1] != '\xb6' && segment.bytes[into + 1] != '\x02') continue;
      const uint32_t at = segment.address + into;
      const bool is_thumb = segment.bytes[into + 1] == '\xb6';
      const std::optional<Placed> it = instruction(at + (is_thumb ? 1 : 0));
      if (it && sets_order(it, true) &&
          (is_thumb ? starts_instruction(at) && is_undone(at + 1) : at % 4 == 0)) {
        read_byte_order(it->end() + (is_thumb ? 1 : 0));
      }
    }
  }
}

// Two bytes of data can look like Thumb's SETEND BE, but are seldom followed by a SETEND LE.
bool CodeFile::is_undone(uint32_t address) const {
  for (uint32_t at = address - 1; at < address + kMaxStretchLength; at += 2) {
    if (sets_order(instruction(at | 1), false)) return true;
  }
  return false;
}

bool CodeFile::may_return_big_endian(uint32_t function) const {
  return std::ranges::any_of(functions_at(function), [&](const stub::Function* each) {
    const auto leave = leaves_big_endian_.lower_bound(function & ~1U);
    return leave != leaves_big_endian_.end() && *leave < (function & ~1U) + each->size;
  });
}

}  // namespace boardtap::arch::arm
