#include "compile/capture/survey.h"

#include <optional>
#include <utility>
#include <vector>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"

namespace boardtap::compile::capture {
namespace {

using ir::Node;
using ir::Op;
using wire::Intrinsic;

constexpr int kMaxRounds = 64;
// Loops are followed on trial, so nesting multiplies the work.
constexpr size_t kMaxVisits = 500'000;

// None where no path leads.
using Locals = std::optional<std::vector<Known>>;

void join(Locals& into, const Locals& other) {
  if (!other) return;
  if (!into) {
    into = other;
    return;
  }
  for (size_t i = 0; i < into->size(); i++) (*into)[i] = (*into)[i].either((*other)[i]);
}

// All that a trial changes.
struct State {
  Fetches fetches;
  Locals locals;
  std::map<uint32_t, Locals> at_leaves;  // By label.
  std::vector<Locals> at_failures;       // For each enclosing try.
  Survey found;
};

class Surveyor {
 public:
  Surveyor(const ir::Function& handler, const ir::Program& program, const Fetches& fetches)
      : program_(program), state_{fetches, std::vector<Known>(handler.locals.size())} {}

  State run(const Node& body) && {
    visit(body);
    return std::move(state_);
  }

 private:
  Known visit(const Node& node) {
    if (!state_.locals) return computed_;
    visits_++;
    Known value = evaluate(node);
    if (node.type == ir::Type::Void) return value;
    const auto [seen, is_new] = state_.found.values.emplace(&node, value);
    if (!is_new) seen->second = seen->second.either(value);
    return value;
  }

  Known evaluate(const Node& node) {
    switch (node.op) {
      case Op::If:
        return visit_if(node);
      case Op::Block:
        visit(node.args[0]);
        join(state_.locals, std::exchange(state_.at_leaves[node.index], std::nullopt));
        return computed_;
      case Op::Leave:
        join(state_.at_leaves[node.index], std::exchange(state_.locals, std::nullopt));
        return computed_;
      case Op::Loop:
        visit_loop(node);
        return computed_;
      case Op::Foreach:
        visit_foreach(node);
        return computed_;
      case Op::Try:
        visit_try(node);
        return computed_;
      default:
        std::vector<Known> args;
        args.reserve(node.args.size());
        for (const Node& arg : node.args) args.push_back(visit(arg));
        return state_.locals ? operate(node, args) : computed_;
    }
  }

  Known operate(const Node& node, const std::vector<Known>& args) {
    Fetches& fetches = state_.fetches;
    switch (node.op) {
      case Op::Number:
        return Known::constant(node.number);
      case Op::Local:
        return state_.locals ? (*state_.locals)[node.index] : computed_;
      case Op::SetLocal:
        assign(node.index, args[0]);
        return computed_;
      case Op::Sequence:
        return args.empty() ? computed_ : args.back();
      case Op::Register:
      case Op::KernelAddress:
      case Op::Field:
        return Known(fetches.term(fetches.of_value(node)));
      case Op::ReadNumber:
      case Op::ReadString:
        return read(node, args);
      case Op::Intrinsic:
        return intrinsic(node);
      case Op::Load:
        return global(program_.globals[node.index].name);
      case Op::ShiftRight:
      case Op::ShiftRightUnsigned:
        return extension(node);
      default:
        const bool is_arithmetic = node.op >= Op::Add && node.op <= Op::GreaterEqual &&
                                   node.args[0].type == ir::Type::Long;
        return is_arithmetic ? args[0].apply(node.op, args[1], fetches.word_bits()) : computed_;
    }
  }

  Known intrinsic(const Node& node) {
    switch (ir::intrinsic_of(node)) {
      case Intrinsic::Pid:
        return Known(Term{Term::Source::Pid});
      case Intrinsic::Tid:
        return Known(Term{Term::Source::Tid});
      case Intrinsic::Target:
        return Known(Term{Term::Source::Target});
      case Intrinsic::Execname:
        return Known(Term{Term::Source::Name});
      case Intrinsic::Error:
        state_.locals.reset();
        return computed_;
      default:
        return computed_;
    }
  }

  static Known global(const std::string& name) {
    if (name.starts_with("@entry")) return Known::unknown("was saved at the function's entry");
    return Known::unknown("comes from the global '" + name + "'");
  }

  // `x << n >> n`, which is how a narrow integer comes out of a register.
  Known extension(const Node& node) const {
    const Node& left = node.args[0];
    const Node& count = node.args[1];
    if (left.op != Op::ShiftLeft || count.op != Op::Number || left.args[1].op != Op::Number ||
        left.args[1].number != count.number) {
      return computed_;
    }
    return state_.found.values.at(left.args.data())
        .low_bits(64 - (count.number & 63), node.op == Op::ShiftRight, state_.fetches.word_bits());
  }

  Known read(const Node& node, const std::vector<Known>& args) {
    if (args[0].terms().empty()) refuse_read(node.place, args[0].why());
    std::vector<Term> values;
    for (const Term& address : args[0].terms()) {
      const auto fetch = state_.fetches.of_read(node, address, args.back().as_constant());
      if (!fetch) continue;
      state_.found.reads[&node].insert(*fetch);
      values.push_back(state_.fetches.term(*fetch));
    }
    if (values.empty()) state_.locals.reset();
    return values.empty() || node.op == Op::ReadString ? computed_ : Known(values);
  }

  void assign(uint32_t local, const Known& value) {
    if (state_.locals) (*state_.locals)[local] = value;
    for (Locals& locals : state_.at_failures) {
      if (locals) (*locals)[local] = (*locals)[local].either(value);
    }
  }

  void forget(const Node& tree, const char* why) {
    const Known unknown = Known::unknown(why);
    for (const uint32_t local : assigned_locals(tree, program_)) assign(local, unknown);
  }

  Known visit_if(const Node& node) {
    const Known test = visit(node.args[0]);
    if (const auto value = test.as_constant()) return visit(node.args[*value != 0 ? 1 : 2]);
    Locals other = state_.locals;
    const Known then = visit(node.args[1]);
    std::swap(other, state_.locals);
    const Known otherwise = visit(node.args[2]);
    Known value = !other ? otherwise : !state_.locals ? then : then.either(otherwise);
    join(state_.locals, other);
    return value;
  }

  void visit_foreach(const Node& node) {
    for (size_t i = 0; i + 1 < node.args.size(); i++) visit(node.args[i]);
    forget(node, "changes in a foreach");
    const Locals at_top = state_.locals;
    visit(node.args.back());
    state_.locals = at_top;
  }

  void visit_try(const Node& node) {
    state_.at_failures.push_back(state_.locals);
    visit(node.args[0]);
    const Locals after_body = std::exchange(state_.locals, std::move(state_.at_failures.back()));
    state_.at_failures.pop_back();
    if (node.index != ir::kNone) assign(node.index, computed_);
    visit(node.args[1]);
    join(state_.locals, after_body);
  }

  // Once is enough, unless an address changes from round to round.
  void visit_loop(const Node& node) {
    State before = state_;
    try {
      forget(node, "changes in a loop that has no small, constant bound");
      visit(node.args[0]);
      state_.locals.reset();
    } catch (const PlacedFailure&) {
      state_ = std::move(before);
      if (!follow_rounds(node.args[0])) throw;
    }
  }

  bool follow_rounds(const Node& body) {
    try {
      for (int round = 0; round <= kMaxRounds && state_.locals && visits_ < kMaxVisits; round++) {
        visit(body);
      }
      return !state_.locals;
    } catch (const PlacedFailure&) {
      return false;
    }
  }

  const ir::Program& program_;
  const Known computed_ = Known::unknown("takes more than adding a constant to a pointer");
  State state_;
  size_t visits_ = 0;
};

}  // namespace

Survey survey(const ir::Function& handler, const ir::Program& program, Fetches& fetches) {
  State state = Surveyor(handler, program, fetches).run(handler.body);
  fetches = std::move(state.fetches);
  return std::move(state.found);
}

}  // namespace boardtap::compile::capture
