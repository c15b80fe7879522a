// The kinds of kernel address, as types that do not mix. Neither ever holds the Thumb bit.
#pragma once

#include <compare>
#include <cstdint>

namespace boardtap::symbols {

// The distance from _stext, which KASLR does not change.
struct TextOffset {
  int64_t bytes = 0;
  auto operator<=>(const TextOffset&) const = default;
};

// An address as the vmlinux file gives it.
struct LinkAddress {
  uint64_t value = 0;
  auto operator<=>(const LinkAddress&) const = default;
};

}  // namespace boardtap::symbols
