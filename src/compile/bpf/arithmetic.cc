#include "compile/bpf/arithmetic.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace boardtap::compile::bpf {
namespace {

constexpr uint64_t kMaxShortDivisor = 0xffff;

// Writes a divisor as a product of 16-bit numbers, such as 10^9 = 64000 * 15625.
std::optional<std::vector<int32_t>> short_factors(uint64_t divisor) {
  std::vector<int32_t> factors;
  while (divisor > 1) {
    uint64_t factor = std::min(divisor, kMaxShortDivisor);
    while (divisor % factor != 0) factor--;
    if (factor == 1) return std::nullopt;
    factors.push_back(static_cast<int32_t>(factor));
    divisor /= factor;
  }
  return factors;
}

// Long division in digits that keep each partial dividend within 32 bits.
void divide_by_short(Assembler& code, int32_t divisor) {
  constexpr Reg kQuotient = R1;
  constexpr Reg kRest = R2;
  code.move(kRest, R0);
  code.alu(BPF_RSH, kRest, 32);
  code.move(kQuotient, kRest);
  code.alu32(BPF_DIV, kQuotient, divisor);
  for (const int shift : {16, 0}) {
    code.alu32(BPF_MOD, kRest, divisor);
    code.alu32(BPF_LSH, kRest, 16);
    code.alu32(BPF_MOV, R3, R0);
    shift != 0 ? code.alu32(BPF_RSH, R3, shift) : code.alu32(BPF_AND, R3, 0xffff);
    code.alu32(BPF_OR, kRest, R3);
    code.move(R3, kRest);
    code.alu32(BPF_DIV, R3, divisor);
    code.alu(BPF_LSH, kQuotient, 16);
    code.alu(BPF_OR, kQuotient, R3);
  }
  code.move(R0, kQuotient);
}

// One bit of the quotient an iteration, with no branch for the verifier to explore. R1 <= 2^63.
void divide_by_bits(Assembler& code, bool may_loop) {
  constexpr Reg kRest = R2;
  constexpr Reg kIterations = R4;
  code.constant(kRest, 0);
  code.constant(kIterations, 64);
  const Label again = code.label();
  code.bind(again);
  for (int iteration = 0; iteration < (may_loop ? 1 : 64); iteration++) {
    code.move(R3, R0);
    code.alu(BPF_RSH, R3, 63);
    code.alu(BPF_LSH, kRest, 1);
    code.alu(BPF_OR, kRest, R3);
    code.alu(BPF_SUB, kRest, R1);
    code.move(R3, kRest);
    code.alu(BPF_ARSH, R3, 63);  // -1 if the divisor did not go into the rest.
    code.alu(BPF_LSH, R0, 1);
    code.alu(BPF_ADD, R0, 1);
    code.alu(BPF_ADD, R0, R3);
    code.alu(BPF_AND, R3, R1);
    code.alu(BPF_ADD, kRest, R3);
  }
  if (!may_loop) return;
  code.alu(BPF_SUB, kIterations, 1);
  code.jump_if(BPF_JNE, kIterations, 0, again);
}

// R0 /= R1, leaving R5 alone.
void divide_unsigned(Assembler& code, const wire::Facts& facts, std::optional<uint64_t> divisor) {
  if (divisor && std::has_single_bit(*divisor)) {
    if (*divisor > 1) code.alu(BPF_RSH, R0, std::countr_zero(*divisor));
    return;
  }
  if (arch::traits(facts.cpu).kernel.bpf_has_64_bit_division) return code.alu(BPF_DIV, R0, R1);

  const Label done = code.label();
  code.move(R2, R0);
  code.alu(BPF_OR, R2, R1);
  code.alu(BPF_RSH, R2, 32);
  code.unless(BPF_JNE, R2, 0, [&] {
    code.alu32(BPF_DIV, R0, R1);
    code.jump(done);
  });
  if (const auto factors = divisor ? short_factors(*divisor) : std::nullopt) {
    for (const int32_t factor : *factors) divide_by_short(code, factor);
  } else {
    divide_by_bits(code, facts.features.bounded_loops);
  }
  code.bind(done);
}

// Sets `sign` to -1 or 0.
void take_sign(Assembler& code, Reg sign, Reg of) {
  code.move(sign, of);
  code.alu(BPF_ARSH, sign, 63);
}

void negate_if(Assembler& code, Reg value, Reg sign) {
  code.alu(BPF_XOR, value, sign);
  code.alu(BPF_SUB, value, sign);
}

// The bucket is 64 plus the width of the value. For a negative one it is 64 less the width of its
// magnitude, which is 63 plus that width, inverted.
void find_log_bucket(Assembler& code) {
  constexpr auto kZero = static_cast<int32_t>(wire::kLogZeroBucket);
  constexpr Reg kInverter = R3;
  const Label half_word = code.label();
  const auto narrow_by = [&](int bits) {
    code.unless(BPF_JLT, R0, 1 << bits, [&] {
      code.alu32(BPF_RSH, R0, bits);
      code.alu32(BPF_ADD, R1, bits);
    });
  };
  code.alu32(BPF_MOV, R1, kZero);
  code.alu32(BPF_MOV, kInverter, 0);
  code.jump_if(BPF_JLT, R0, 1 << 16, half_word);
  code.unless(BPF_JSGE, R0, 0, [&] {
    code.alu(BPF_NEG, R0, 0);
    code.alu32(BPF_MOV, R1, kZero - 1);
    code.alu32(BPF_MOV, kInverter, 2 * kZero - 1);
  });
  code.move(R2, R0);
  code.alu(BPF_RSH, R2, 32);
  code.unless(BPF_JEQ, R2, 0, [&] {
    code.move(R0, R2);
    code.alu32(BPF_ADD, R1, 32);
  });
  narrow_by(16);
  code.bind(half_word);
  for (const int bits : {8, 4, 2, 1}) narrow_by(bits);
  code.alu32(BPF_ADD, R0, R1);
  code.alu32(BPF_XOR, R0, kInverter);
}

}  // namespace

void divide(Assembler& code, const wire::Facts& facts, std::optional<int64_t> divisor) {
  take_sign(code, R5, R0);
  negate_if(code, R0, R5);
  if (!divisor || *divisor < 0) {
    take_sign(code, R2, R1);
    negate_if(code, R1, R2);
    code.alu(BPF_XOR, R5, R2);
  }
  std::optional<uint64_t> magnitude = divisor;
  if (divisor && *divisor < 0) magnitude = 0 - *magnitude;
  divide_unsigned(code, facts, magnitude);
  negate_if(code, R0, R5);
}

void find_bucket(Assembler& code, const wire::Facts& facts, const wire::Histogram& histogram) {
  if (!histogram.linear) return find_log_bucket(code);
  const auto above = static_cast<int32_t>(bucket_count(histogram) - 1);
  const Label done = code.label();
  code.constant(R1, histogram.low);
  code.unless(BPF_JSGE, R0, R1, [&] {
    code.constant(R0, 0);
    code.jump(done);
  });
  code.alu(BPF_SUB, R0, R1);
  code.constant(R1, histogram.step);
  divide_unsigned(code, facts, histogram.step);
  code.unless(BPF_JGE, R0, above, [&] {
    code.alu(BPF_ADD, R0, 1);
    code.jump(done);
  });
  code.constant(R0, above);
  code.bind(done);
}

}  // namespace boardtap::compile::bpf
