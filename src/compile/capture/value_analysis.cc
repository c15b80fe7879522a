#include "compile/capture/value_analysis.h"

#include "compile/dataflow/forward.h"

namespace boardtap::compile::capture {
namespace {

constexpr int kMaxUnrolled = 64;

// None for a node whose evaluation never completes.
using Result = std::optional<ValueSet>;

struct Facts {
  Fetches fetches;
  HandlerValues found;
};

class ValueAnalysis : dataflow::Forward<ValueSet, Result, Facts> {
 public:
  ValueAnalysis(const ir::Function& handler, const ir::Program& program, const Fetches& fetches)
      : Forward(handler, program, dataflow::DeadCode::Skip, {fetches}) {}

  Facts run(const Node& body) && {
    visit(body);
    if (state_.refusal) throw PlacedFailure(*state_.refusal);
    return std::move(state_.facts);
  }

 private:
  ValueSet value_of(const Result& result) const override { return result.value_or(computed_); }
  ValueSet join(const ValueSet& a, const ValueSet& b) const override { return a.join(b); }
  std::optional<int64_t> constant(const ValueSet& value) const override {
    return value.as_constant();
  }
  bool follow(const Node& loop, Result&) override { return unroll(loop, kMaxUnrolled); }
  Fetches& fetches() { return state_.facts.fetches; }

  ValueSet unknown_in(const Node& node) const override {
    if (node.op == Op::Try) return computed_;
    return ValueSet::unknown(node.op == Op::Loop
                                 ? "changes in a loop that has no small, constant bound"
                                 : "changes in a foreach");
  }

  Result transfer(const Node& node, std::vector<Result> args, bool) override {
    ValueSet value = computed_;
    try {
      if (is_live()) value = evaluate(node, args);
    } catch (const PlacedFailure& refusal) {
      state_.refusal = refusal;
    }
    if (node.type != Type::Void) {
      const auto [seen, is_new] = state_.facts.found.values.emplace(&node, value);
      if (!is_new) seen->second = seen->second.join(value);
    }
    return is_live() ? Result(std::move(value)) : std::nullopt;
  }

  ValueSet evaluate(const Node& node, const std::vector<Result>& args) {
    const auto arg = [&](size_t index) { return value_of(args[index]); };
    switch (node.op) {
      case Op::Number:
        return ValueSet::constant(node.number);
      case Op::Local:
        return local(node.index);
      case Op::Sequence:
        return args.empty() ? computed_ : value_of(args.back());
      case Op::If:
        return args[1] && args[2] ? join(arg(1), arg(2)) : arg(args[1] ? 1 : 2);
      case Op::Register:
      case Op::KernelAddress:
      case Op::Field:
        return ValueSet(fetches().term(fetches().of_value(node)));
      case Op::ReadNumber:
      case Op::ReadString:
        return read(node, arg(0), value_of(args.back()));
      case Op::Intrinsic:
        return intrinsic(node);
      case Op::Load:
        return global(program_.globals[node.index]);
      case Op::ShiftRight:
      case Op::ShiftRightUnsigned:
        return extension(node);
      default:
        const bool is_arithmetic = is_binary_operator(node.op) && node.args[0].type == Type::Long;
        return is_arithmetic ? arg(0).apply(node.op, arg(1), fetches().word_bits()) : computed_;
    }
  }

  ValueSet intrinsic(const Node& node) {
    if (node.is(Intrinsic::Pid)) return ValueSet(Term{Term::Source::Pid});
    if (node.is(Intrinsic::Tid)) return ValueSet(Term{Term::Source::Tid});
    if (node.is(Intrinsic::Target)) return ValueSet(Term{Term::Source::Target});
    if (node.is(Intrinsic::Execname)) return ValueSet(Term{Term::Source::Name});
    if (node.is(Intrinsic::Error)) end_path();
    return computed_;
  }

  static ValueSet global(const wire::Global& read) {
    if (read.origin == wire::Global::Origin::Entry)
      return ValueSet::unknown("was saved at the function's entry");
    return ValueSet::unknown("comes from the global '" + read.name + "'");
  }

  // `x << n >> n`, which is how a narrow integer comes out of a register.
  ValueSet extension(const Node& node) {
    const Node& left = node.args[0];
    const Node& count = node.args[1];
    if (left.op != Op::ShiftLeft || count.op != Op::Number || left.args[1].op != Op::Number ||
        left.args[1].number != count.number) {
      return computed_;
    }
    return state_.facts.found.values.at(left.args.data())
        .low_bits(64 - (count.number & 63), node.op == Op::ShiftRight, fetches().word_bits());
  }

  ValueSet read(const Node& node, const ValueSet& addresses, const ValueSet& length) {
    if (addresses.terms().empty()) refuse_read(node.place, addresses.why());
    std::vector<Term> values;
    for (const Term& address : addresses.terms()) {
      const auto fetch = fetches().of_read(node, address, length.as_constant());
      if (!fetch) continue;
      state_.facts.found.reads[&node].insert(*fetch);
      values.push_back(fetches().term(*fetch));
    }
    if (values.empty()) end_path();
    return values.empty() || node.op == Op::ReadString ? computed_ : ValueSet(values);
  }

  const ValueSet computed_ = ValueSet::unknown(ValueSet::kComputed);
};

}  // namespace

HandlerValues analyze_values(const ir::Function& handler, const ir::Program& program,
                             Fetches& fetches) {
  Facts facts = ValueAnalysis(handler, program, fetches).run(handler.body);
  fetches = std::move(facts.fetches);
  return std::move(facts.found);
}

}  // namespace boardtap::compile::capture
