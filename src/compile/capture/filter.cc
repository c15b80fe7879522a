#include "compile/capture/filter.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "compile/ir/effects.h"

namespace boardtap::compile::capture {
namespace {

using ir::Node;
using ir::Op;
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

std::optional<Relation> relation_of(Op op, bool swapped) {
  switch (op) {
    case Op::Equal:
      return Relation::Equal;
    case Op::NotEqual:
      return Relation::NotEqual;
    case Op::Less:
      return swapped ? Relation::Greater : Relation::Less;
    case Op::Greater:
      return swapped ? Relation::Less : Relation::Greater;
    case Op::LessEqual:
      return swapped ? Relation::GreaterEqual : Relation::LessEqual;
    case Op::GreaterEqual:
      return swapped ? Relation::LessEqual : Relation::GreaterEqual;
    default:
      return std::nullopt;
  }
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

class Filterer {
 public:
  explicit Filterer(const Survey& survey) : survey_(survey) {}

  // When running `node`, and then what acts if `after` holds, may act.
  HitFilter acts(const Node& node, HitFilter after) {
    switch (node.op) {
      case Op::Block:
        at_labels_[node.index] = after;
        return acts(node.args[0], std::move(after));
      case Op::Leave:
        return at_labels_.at(node.index);
      case Op::If:
        return branch(node.args[0], acts(node.args[1], after), acts(node.args[2], after));
      case Op::ReadNumber:
        after = either(faults(node), std::move(after));
        break;
      case Op::SetLocal:
      case Op::Step:
        break;
      case Op::Try:
      case Op::Loop:
      case Op::Foreach:
        return always();
      default:
        if (has_effect(node) || may_fail(node)) after = always();
    }
    for (size_t i = node.args.size(); i-- > 0;) after = acts(node.args[i], std::move(after));
    return after;
  }

 private:
  const Term* term_of(const Node& node) const {
    const auto found = survey_.values.find(&node);
    const Term* term = found != survey_.values.end() ? found->second.only() : nullptr;
    const bool is_plain =
        term != nullptr && term->is_exact && (term->offset == 0 || term->source == Source::Zero);
    return is_plain ? term : nullptr;
  }

  HitFilter faults(const Node& read) const {
    const auto found = survey_.reads.find(&read);
    if (found == survey_.reads.end() || survey_.values.at(read.args.data()).only() == nullptr) {
      return always();
    }
    return {.kind = Kind::Faults, .fetch = *found->second.begin()};
  }

  // As acts(), for a condition and the two ways on from it.
  HitFilter branch(const Node& test, const HitFilter& then, const HitFilter& otherwise) {
    if (test.op == Op::Number) return test.number != 0 ? then : otherwise;
    if (test.op == Op::If) {
      return branch(test.args[0], branch(test.args[1], then, otherwise),
                    branch(test.args[2], then, otherwise));
    }
    if (test.op == Op::Sequence) {
      HitFilter after = branch(test.args.back(), then, otherwise);
      for (size_t i = test.args.size() - 1; i-- > 0;) after = acts(test.args[i], std::move(after));
      return after;
    }
    const bool is_equal = test.op == Op::Equal;
    if ((is_equal || test.op == Op::NotEqual) && test.args[1].op == Op::Number &&
        test.args[1].number == 0) {
      return branch(test.args[0], is_equal ? otherwise : then, is_equal ? then : otherwise);
    }
    if (then == otherwise) return acts(test, then);
    return acts(test, either(both(may_be(test, true), then), both(may_be(test, false), otherwise)));
  }

  // When a value or a comparison may come out as `truth`.
  HitFilter may_be(const Node& test, bool truth) const {
    if (const Term* term = term_of(test)) {
      return compared(*term, truth ? Relation::NotEqual : Relation::Equal, 0);
    }
    HitFilter filter = always();
    for (const size_t side : {0, 1}) {
      if (const auto relation = relation_of(test.op, side == 1)) {
        filter = both(std::move(filter), comparison(test.args[side], test.args[1 - side],
                                                    truth ? *relation : opposite(*relation)));
      }
    }
    return filter;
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

  const Survey& survey_;
  std::map<uint32_t, HitFilter> at_labels_;
};

}  // namespace

HitFilter either(HitFilter a, HitFilter b) { return joined(Kind::Any, std::move(a), std::move(b)); }

HitFilter filter_of(const Node& body, const Survey& survey) {
  return Filterer(survey).acts(body, never());
}

}  // namespace boardtap::compile::capture
