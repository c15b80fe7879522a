#include "agent/vm/variance.h"

#include <cstddef>

#include "agent/vm/arithmetic.h"

namespace boardtap::agent {
namespace {

using Wide = Variance::Wide;

Wide widen(int64_t number) {
  Wide wide;
  wide.fill(number < 0 ? UINT32_MAX : 0);
  wide[0] = static_cast<uint32_t>(number);
  wide[1] = static_cast<uint32_t>(bits(number) >> 32);
  return wide;
}

// base + a * b
Wide multiply_add(Wide base, const Wide& a, const Wide& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == 0) continue;
    uint64_t carry = 0;
    for (size_t j = 0; i + j < base.size(); ++j) {
      carry += uint64_t{a[i]} * b[j] + base[i + j];
      base[i + j] = static_cast<uint32_t>(carry);
      carry >>= 32;
    }
  }
  return base;
}

Wide product(const Wide& a, const Wide& b) { return multiply_add({}, a, b); }

// `dividend` is not negative and `divisor` is positive.
Wide quotient(const Wide& dividend, int64_t divisor) {
  Wide result{};
  uint64_t remainder = 0;
  for (size_t bit = dividend.size() * 32; bit-- > 0;) {
    remainder = remainder << 1 | (dividend[bit / 32] >> bit % 32 & 1);
    if (remainder < bits(divisor)) continue;
    remainder -= bits(divisor);
    result[bit / 32] |= uint32_t{1} << bit % 32;
  }
  return result;
}

}  // namespace

void Variance::add(int64_t sample) {
  const Wide wide = widen(sample);
  sum_ = multiply_add(sum_, widen(1), wide);
  squares_ = multiply_add(squares_, wide, wide);
}

std::optional<int64_t> Variance::value(int64_t count) const {
  if (count < 2) return 0;
  // (count * squares - sum * sum) / (count * (count - 1)). No term reaches 2^253.
  const Wide spread = multiply_add(product(widen(count), squares_), product(widen(-1), sum_), sum_);
  const Wide result = quotient(quotient(spread, count), count - 1);
  const auto narrow = static_cast<int64_t>(uint64_t{result[1]} << 32 | result[0]);
  if (widen(narrow) != result) return std::nullopt;
  return narrow;
}

}  // namespace boardtap::agent
