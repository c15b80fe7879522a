// The language's arithmetic, which wraps around where C++'s is undefined.
#pragma once

#include <cstdint>

namespace boardtap::agent {

constexpr uint64_t bits(int64_t number) { return static_cast<uint64_t>(number); }
constexpr uint64_t magnitude(int64_t number) {
  return number < 0 ? 0 - bits(number) : bits(number);
}

constexpr int64_t add(int64_t a, int64_t b) { return static_cast<int64_t>(bits(a) + bits(b)); }
constexpr int64_t subtract(int64_t a, int64_t b) { return static_cast<int64_t>(bits(a) - bits(b)); }
constexpr int64_t multiply(int64_t a, int64_t b) { return static_cast<int64_t>(bits(a) * bits(b)); }

}  // namespace boardtap::agent
