#include "compile/capture/filter.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compile/dataflow/backward.h"
#include "compile/ir/effects.h"

namespace boardtap::compile::capture {
namespace {

using wire::HitFilter;
using Kind = HitFilter::Kind;
using Relation = HitFilter::Relation;
using Source = Term::Source;

constexpr size_t kMaxFilterSize = 24;

HitFilter always() { return {Kind::All}; }
HitFilter never() { return {Kind::Any}; }

size_t size_of(const HitFilter& filter) {
  size_t size = 1;
  for (const HitFilter& part : filter.parts) size += size_of(part);
  return size;
}

HitFilter joined(Kind kind, HitFilter a, HitFilter b) {
  HitFilter decided = kind == Kind::All ? never() : always();
  if (a == decided || b == decided) return decided;
  if (size_of(a) + size_of(b) > kMaxFilterSize) return kind == Kind::All ? a : always();
  HitFilter whole{kind};
  const auto add = [&](const HitFilter& part) {
    if (std::ranges::count(whole.parts, part) == 0) whole.parts.push_back(part);
  };
  for (const HitFilter* side : {&a, &b}) {
    if (side->kind == kind) {
      std::ranges::for_each(side->parts, add);
    } else {
      add(*side);
    }
  }
  return whole.parts.size() == 1 ? whole.parts[0] : whole;
}

HitFilter both(HitFilter a, HitFilter b) { return joined(Kind::All, std::move(a), std::move(b)); }

// `op` is a comparison. With `swapped`, the relation of its right side to its left.
Relation relation_of(Op op, bool swapped) {
  if (op == Op::Equal || op == Op::NotEqual) {
    return op == Op::Equal ? Relation::Equal : Relation::NotEqual;
  }
  const bool is_less = (op == Op::Less || op == Op::LessEqual) != swapped;
  if (op == Op::Less || op == Op::Greater) return is_less ? Relation::Less : Relation::Greater;
  return is_less ? Relation::LessEqual : Relation::GreaterEqual;
}

// Each relation stands beside its opposite.
Relation opposite(Relation relation) {
  return static_cast<Relation>(static_cast<uint8_t>(relation) ^ 1U);
}

// The kernel would cut a constant to the width of the value.
bool fits(int64_t number, uint32_t bits, bool is_signed) {
  if (bits == 64) return true;
  const int64_t rest = number >> (is_signed ? bits - 1 : bits);
  return rest == 0 || (is_signed && rest == -1);
}

HitFilter compared(const Term& term, Relation relation, int64_t number) {
  if (term.source == Source::Tid && term.bits == 64 && fits(number, 32, true)) {
    return {.kind = Kind::Thread, .relation = relation, .number = number};
  }
  if (term.source != Source::Fetch || term.bits < 8 || !std::has_single_bit(term.bits) ||
      !fits(number, term.bits, term.is_signed)) {
    return always();
  }
  return {Kind::Value, {},    term.fetch, term.bits / 8, term.is_signed || term.bits == 64,
          relation,    number};
}

// The fact is the condition under which the rest of the handler may have an effect.
class FilterAnalysis : public dataflow::Backward<HitFilter> {
 public:
  explicit FilterAnalysis(const HandlerValues& found) : Backward(always()), found_(found) {}

 private:
  HitFilter transfer(const Node& node, HitFilter after) const override {
    if (node.op == Op::ReadNumber) return either(faults(node), std::move(after));
    const bool is_internal = node.is(Op::SetLocal, Op::Step);
    return !is_internal && (has_effect(node) || may_fail(node)) ? always() : after;
  }

  HitFilter join(const Node& test, const HitFilter& then,
                 const HitFilter& otherwise) const override {
    return either(both(may_be(test, true), then), both(may_be(test, false), otherwise));
  }

  const Term* term_of(const Node& node) const {
    const auto entry = found_.values.find(&node);
    const Term* term = entry != found_.values.end() ? entry->second.only() : nullptr;
    const bool is_plain =
        term != nullptr && term->is_exact && (term->offset == 0 || term->source == Source::Zero);
    return is_plain ? term : nullptr;
  }

  HitFilter faults(const Node& read) const {
    const auto entry = found_.reads.find(&read);
    if (entry == found_.reads.end() || found_.values.at(read.args.data()).only() == nullptr) {
      return always();
    }
    return {.kind = Kind::Faults, .fetch = *entry->second.begin()};
  }

  // When a value or a comparison may come out as `truth`.
  HitFilter may_be(const Node& test, bool truth) const {
    if (const Term* term = term_of(test)) {
      if (term->source == Source::Zero) return (term->offset != 0) == truth ? always() : never();
      return compared(*term, truth ? Relation::NotEqual : Relation::Equal, 0);
    }
    if (!is_comparison(test.op)) return always();
    const auto from_side = [&](size_t side) {
      const Relation relation = relation_of(test.op, side == 1);
      return comparison(test.args[side], test.args[1 - side],
                        truth ? relation : opposite(relation));
    };
    return both(from_side(0), from_side(1));
  }

  HitFilter comparison(const Node& left, const Node& right, Relation relation) const {
    const Term* a = term_of(left);
    const Term* b = term_of(right);
    if (a == nullptr) return always();
    if (a->source == Source::Name && right.op == Op::String && relation <= Relation::NotEqual) {
      return {.kind = Kind::Name, .relation = relation, .text = right.text};
    }
    if (b == nullptr) return always();
    if (relation == Relation::Equal && *a == Term{Source::Pid} && *b == Term{Source::Target}) {
      return {Kind::InTarget};
    }
    return b->source == Source::Zero ? compared(*a, relation, b->offset) : always();
  }

  const HandlerValues& found_;
};

}  // namespace

HitFilter either(HitFilter a, HitFilter b) { return joined(Kind::Any, std::move(a), std::move(b)); }

HitFilter filter_of(const Node& body, const HandlerValues& found) {
  return FilterAnalysis(found).before(body, never());
}

}  // namespace boardtap::compile::capture
