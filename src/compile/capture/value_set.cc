#include "compile/capture/value_set.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compile/ir/fold.h"

namespace boardtap::compile::capture {
namespace {

constexpr size_t kMaxTerms = 8;

std::optional<Term> narrowed(Term term, uint32_t bits, bool is_signed, uint32_t word_bits) {
  if (term.source == Term::Source::Zero) {
    const uint64_t top = static_cast<uint64_t>(term.offset) << (64 - bits);
    term.offset = is_signed ? static_cast<int64_t>(top) >> (64 - bits)
                            : static_cast<int64_t>(top >> (64 - bits));
    return term;
  }
  if (term.offset == 0 && term.is_exact) {
    if (bits <= term.bits) return Term{term.source, term.fetch, 0, bits, is_signed};
    if (is_signed || !term.is_signed) return term;
  }
  if (bits < word_bits) return std::nullopt;
  term.is_exact = false;
  return term;
}

std::optional<Term> combine(Op op, Term a, Term b, uint32_t word_bits) {
  const auto is_constant = [](const Term& term) { return term.source == Term::Source::Zero; };
  if (!is_constant(b) && (op == Op::Add || op == Op::BitAnd)) std::swap(a, b);
  if (!is_constant(b)) return std::nullopt;
  if (is_constant(a) || op == Op::Add || op == Op::Subtract) {
    const std::optional<int64_t> offset = calculate(op, a.offset, b.offset);
    if (!offset) return std::nullopt;
    a.offset = *offset;
    return a;
  }
  const auto mask = static_cast<uint64_t>(b.offset);
  if (op != Op::BitAnd || mask == 0 || !std::has_single_bit(mask + 1)) return std::nullopt;
  return narrowed(a, std::popcount(mask), false, word_bits);
}

}  // namespace

ValueSet::ValueSet(const std::vector<Term>& terms) {
  State state;
  for (const Term& term : terms) {
    if (std::ranges::count(state.terms, term) == 0) state.terms.push_back(term);
  }
  if (state.terms.size() > kMaxTerms) state = {{}, "could be any of too many pointers"};
  state_ = std::make_shared<const State>(std::move(state));
}

ValueSet ValueSet::unknown(std::string why) {
  ValueSet known;
  known.state_ = std::make_shared<const State>(State{{}, std::move(why)});
  return known;
}

std::optional<int64_t> ValueSet::as_constant() const {
  const Term* term = only();
  if (term == nullptr || term->source != Term::Source::Zero) return std::nullopt;
  return term->offset;
}

ValueSet ValueSet::join(const ValueSet& other) const {
  if (state_ == other.state_ || terms().empty()) return *this;
  if (other.terms().empty()) return other;
  std::vector<Term> both = terms();
  both.insert(both.end(), other.terms().begin(), other.terms().end());
  return ValueSet(both);
}

ValueSet ValueSet::apply(Op op, const ValueSet& right, uint32_t word_bits) const {
  if (terms().empty()) return *this;
  if (right.terms().empty()) return right;
  std::vector<Term> results;
  for (const Term& a : terms()) {
    for (const Term& b : right.terms()) {
      const std::optional<Term> result = combine(op, a, b, word_bits);
      if (!result) return unknown(kComputed);
      results.push_back(*result);
    }
  }
  return ValueSet(results);
}

ValueSet ValueSet::low_bits(uint32_t bits, bool is_signed, uint32_t word_bits) const {
  if (terms().empty()) return *this;
  std::vector<Term> results;
  for (const Term& term : terms()) {
    const std::optional<Term> result = narrowed(term, bits, is_signed, word_bits);
    if (!result) return unknown(kComputed);
    results.push_back(*result);
  }
  return ValueSet(results);
}

}  // namespace boardtap::compile::capture
