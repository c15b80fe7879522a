// What the compiler knows of a number before a probe hits: which fetched values it may be.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/ir/ir.h"

namespace boardtap::compile::capture {

// The low `bits` of a source, extended as `is_signed` says, plus `offset`.
struct Term {
  enum class Source : uint8_t { Zero, Fetch, Pid, Tid, Target, Name };
  Source source = Source::Zero;
  uint32_t fetch = 0;
  int64_t offset = 0;
  uint32_t bits = 64;
  bool is_signed = true;
  bool is_exact = true;  // If not, only the bits of an address are right.

  bool operator==(const Term&) const = default;
};

class ValueSet {
 public:
  static constexpr const char* kComputed = "is not a constant offset from a pointer";

  explicit ValueSet(const Term& term = {}) : ValueSet(std::vector{term}) {}
  explicit ValueSet(const std::vector<Term>& terms);
  static ValueSet constant(int64_t value) { return ValueSet(Term{.offset = value}); }
  // `why` completes "the address ...".
  static ValueSet unknown(std::string why);

  // The value is one of these. Empty if it is unknown.
  const std::vector<Term>& terms() const { return state_->terms; }
  const std::string& why() const { return state_->why; }
  const Term* only() const { return terms().size() == 1 ? terms().data() : nullptr; }
  std::optional<int64_t> as_constant() const;

  ValueSet join(const ValueSet& other) const;
  // The result of an operation of two operands. An address has `word_bits` bits.
  ValueSet apply(Op op, const ValueSet& right, uint32_t word_bits) const;
  ValueSet low_bits(uint32_t bits, bool is_signed, uint32_t word_bits) const;

 private:
  struct State {
    std::vector<Term> terms;
    std::string why;
  };

  // Shared, since every branch copies all of a handler's locals.
  std::shared_ptr<const State> state_;
};

}  // namespace boardtap::compile::capture
