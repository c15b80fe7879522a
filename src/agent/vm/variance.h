// The exact variance of 64-bit samples, in integers wide enough never to overflow.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace boardtap::agent {

class Variance {
 public:
  using Wide = std::array<uint32_t, 8>;  // Two's complement, the low word first.

  void add(int64_t sample);
  // The sample variance of the `count` samples added, rounded down, if it fits in 64 bits.
  std::optional<int64_t> value(int64_t count) const;

 private:
  Wide sum_{};
  Wide squares_{};
};

}  // namespace boardtap::agent
