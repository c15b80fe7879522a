// The kinds of kernel address, as types that do not mix. Neither ever holds the Thumb bit.
#pragma once

#include <compare>
#include <cstdint>

namespace boardtap::symbols {

// The distance from _stext, which KASLR does not change.
struct TextOffset {
  int64_t bytes = 0;
  auto operator<=>(const TextOffset&) const = default;  // NOLINT(modernize-use-nullptr)
};

// An address as the vmlinux file gives it.
struct LinkAddress {
  uint64_t value = 0;
  auto operator<=>(const LinkAddress&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Link addresses from `start` up to `end`.
struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;
  bool holds(uint64_t address) const { return start <= address && address < end; }
};

// A link address, and which of the statements that begin there is about to run. Those before the
// last have no instruction of their own, but can change what a variable is said to be.
struct Moment {
  static constexpr uint32_t kLastView = UINT32_MAX;

  uint64_t address = 0;
  uint32_t view = 0;
  auto operator<=>(const Moment&) const = default;  // NOLINT(modernize-use-nullptr)
};

}  // namespace boardtap::symbols
