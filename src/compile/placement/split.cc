// A binding-time analysis: each value is either one that the kernel has at the probe, or opaque.
#include "compile/placement/split.h"

#include <memory>
#include <string>

#include "compile/dataflow/forward.h"
#include "wire/runtime/record.h"

namespace boardtap::compile {
namespace {

// Why the kernel does not have a value. Null if it does.
using Opaque = std::shared_ptr<const std::string>;

Opaque because(std::string why) { return std::make_shared<const std::string>(std::move(why)); }

struct NodeHalves {
  Node kernel;  // Has the value unless that is opaque. Then it is a statement.
  Node vm;
  Opaque opaque;
};

Node keep() { return ir::make(Op::Keep, Type::Void); }
Node give_up() { return ir::intrinsic(Intrinsic::Error, ir::string("")); }
Node catching(Node body) { return ir::attempt(std::move(body), keep()); }

Node with_args(const Node& node, std::vector<Node> args) {
  return {node.op,   node.type,      std::move(args), node.index, node.number,
          node.text, node.is_signed, node.user,       node.place, node.is_certain};
}

bool only_jumps(const Node& branch) {
  return !ir::any_of(branch,
                     [](const Node& node) { return !node.is(Op::Sequence, Op::Step, Op::Leave); });
}

// Makes `if (a && b)` two tests, and `if (a || b) next` likewise. The kernel half can then act on
// `a` even if only the VM has `b`.
void separate_tests(Node& node) {
  while (node.op == Op::If && node.type == Type::Void) {
    Node& test = node.args[0];
    if (test.is(Op::Equal, Op::NotEqual) && test.args[1].op == Op::Number &&
        test.args[1].number == 0) {
      if (test.op == Op::Equal) std::swap(node.args[1], node.args[2]);
      test = Node(std::move(test.args[0]));
      continue;
    }
    if (test.op != Op::If) break;
    const size_t settling = test.args[1].op == Op::Number ? 1 : 2;
    const Node& settled = node.args[test.args[settling].number != 0 ? 1 : 2];
    if (test.args[settling].op != Op::Number || !only_jumps(settled)) break;
    Node outer = ir::when(std::move(test.args[0]), ir::nothing());
    test = Node(std::move(test.args[3 - settling]));
    outer.args[settling] = settled;
    outer.args[3 - settling] = std::move(node);
    node = std::move(outer);
  }
  for (Node& arg : node.args) separate_tests(arg);
}

// Its facts are Halves::demoted.
class Splitter : dataflow::Forward<Opaque, NodeHalves, std::set<uint32_t>> {
 public:
  Splitter(const ir::Function& handler, const ir::Program& program,
           const std::vector<Share>& shares, const wire::Features& features)
      : Forward(handler, program, dataflow::DeadCode::Visit, {}),
        shares_(shares),
        features_(features) {}

  Halves run(const ir::Function& handler) {
    Halves halves{.kernel = {.locals = handler.locals}};
    iteration_ = ir::add_local(halves.kernel, Type::Long);
    halves.vm.locals = halves.kernel.locals;
    NodeHalves body = visit(handler.body);
    if (state_.refusal && state_.facts.empty()) throw PlacedFailure(*state_.refusal);
    halves.kernel.body = catching(std::move(body.kernel));
    halves.vm.body = std::move(body.vm);
    halves.demoted = std::move(state_.facts);
    return halves;
  }

 private:
  Opaque value_of(const NodeHalves& halves) const override { return halves.opaque; }
  Opaque join(const Opaque& a, const Opaque& b) const override { return a ? a : b; }
  bool is_opaque(const Opaque& value) const override { return value != nullptr; }
  size_t problems() const override { return Forward::problems() + state_.facts.size(); }

  Opaque unknown_in(const Node& node) const override {
    if (node.op == Op::Try) return because("it depends on an error that only the agent sees");
    if (node.op == Op::Foreach) return because("it comes from a foreach");
    return because(in_loop_
                       ? "it changes in an inner loop whose iterations only the agent can count"
                       : "it changes in a loop");
  }

  std::optional<std::string> obstacle(const Node& node) const {
    // With no loop, one long division takes a fifth of what such a kernel allows a program.
    const bool divides = node.is(Op::Divide, Op::Modulo);
    if (divides && !features_.bounded_loops && node.args[1].op != Op::Number) {
      return "it comes from a division, and this kernel's BPF has no loops";
    }
    return kernel_obstacle(node, program_, shares_, features_);
  }

  // Only the kernel has the answer, so it must be captured.
  bool is_source(const Node& node) const {
    const auto global = global_of(node, program_);
    return reads_probe(node) || (global && shares_[*global].sharing == wire::Sharing::Thread);
  }

  // An expression that the kernel can work out alone, of which the VM needs only the value.
  std::optional<NodeHalves> shortcut(const Node& tree) override {
    const auto needs_vm = [&](const Node& node) {
      return has_effect(node) || (node.op == Op::Local && local(node.index)) || obstacle(node);
    };
    if (tree.type == Type::Void || ir::any_of(tree, needs_vm)) return std::nullopt;
    const bool has_source = ir::any_of(tree, [&](const Node& node) { return is_source(node); });
    return has_source ? capture(tree) : NodeHalves{tree, tree};
  }

  NodeHalves capture(Node source) {
    const uint32_t slot = next_slot_++;
    const Node key = in_loop_ ? ir::local(iteration_, Type::Long) : ir::number(0);
    // A change to an array has no value, but the VM must learn if it failed.
    if (source.type == Type::Void) {
      source = ir::make(Op::Sequence, Type::Long, std::move(source), ir::number(0));
    }
    const Type type = source.type;
    Node captured = ir::with_place(source.place, ir::indexed(Op::Captured, type, slot, key));
    return {ir::indexed(Op::Capture, type, slot, key, std::move(source)), std::move(captured)};
  }

  // The VM's half is the node itself. The kernel's begins as a sequence of the arguments' halves.
  NodeHalves transfer(const Node& node, std::vector<NodeHalves> args, bool speculated) override {
    NodeHalves halves{ir::nothing(), with_args(node, {})};
    for (NodeHalves& arg : args) {
      halves.kernel.args.push_back(std::move(arg.kernel));
      halves.vm.args.push_back(std::move(arg.vm));
      halves.opaque = node.op == Op::Sequence ? arg.opaque : join(halves.opaque, arg.opaque);
    }
    std::vector<Node>& kernel = halves.kernel.args;
    switch (node.op) {
      case Op::Local:
        return {ir::nothing(), node, local(node.index)};
      case Op::Leave:
        return {ir::leave(exit_for(node.index).label), node};
      case Op::Block:
        return {std::move(kernel[0]), std::move(halves.vm)};
      case Op::Loop:  // Even a loop that does nothing can run out of actions.
        return {ir::statements(keep(), std::move(kernel[0])),
                ir::make(Op::Loop, Type::Void, std::move(halves.vm.args[0]))};
      case Op::Try:
        if (!speculated) halves.kernel = ir::attempt(std::move(kernel[0]), std::move(kernel[1]));
        [[fallthrough]];
      case Op::Foreach:
      case Op::Any:
      case Op::Step:
        return {std::move(halves.kernel), std::move(halves.vm)};
      case Op::If:
      case Op::Sequence:
        if (speculated) return halves;
        if (node.type == Type::Void) halves.opaque = nullptr;
        halves.kernel.op = node.op;
        halves.kernel.type = halves.opaque ? Type::Void : node.type;
        return halves;
      default:
        return operation(node, std::move(halves));
    }
  }

  NodeHalves operation(const Node& node, NodeHalves halves) {
    std::vector<Node>& kernel = halves.kernel.args;
    if (is_source(node) && can_capture(node, halves.opaque)) {
      NodeHalves whole = capture(with_args(node, std::move(kernel)));
      halves.vm.args.push_back(std::move(whole.vm));
      whole.vm = {Op::Sequence, node.type, std::move(halves.vm.args)};
      if (node.type == Type::Void) whole.kernel = ir::statements(std::move(whole.kernel));
      return whole;
    }
    if (!halves.opaque) {
      if (auto reason = obstacle(node)) halves.opaque = because(*reason);
    }
    const bool acts = has_effect(node) && !node.is(Op::SetLocal, Op::Match);
    if (!halves.opaque && !acts) return {with_args(node, std::move(kernel)), std::move(halves.vm)};

    if (acts || may_fail(node)) kernel.push_back(keep());
    if (node.is(Intrinsic::Error)) {
      kernel.push_back(give_up());
    } else if (may_fail(node)) {
      state_.opaque_failures++;
    }
    return halves;
  }

  bool can_capture(const Node& source, const Opaque& operands) {
    if (reads_probe(source)) {
      if (operands && !state_.refusal) {
        state_.refusal = PlacedFailure(
            source.place, "this read cannot be made at the probe",
            {"the kernel cannot work out where or how much to read, because " + *operands,
             "read the value first, and keep that instead of its address; or in a return probe, "
             "take the address with @entry()"});
      }
      return !operands;
    }
    const bool certain = speculative_scopes() == 0 &&
                         !(program_.limits.survives_errors() && state_.opaque_failures > 0);
    if (!operands && (certain || !writes_global(source))) return true;
    state_.facts.insert(source.index);
    return false;
  }

  // The VM may not be running speculated code, so a failure must not take the kernel past its end.
  void close_scope(const Scope& scope, NodeHalves& body) override {
    body.kernel = ir::block(scope.label, std::move(body.kernel));
    if (scope.condition && ir::any_of(body.kernel, may_fail)) {
      state_.opaque_failures++;
      body.kernel = catching(std::move(body.kernel));
    }
  }

  // A loop that the kernel runs too, such as a walk over a list. Captures carry the iteration.
  bool follow(const Node& loop, NodeHalves& halves) override {
    const bool nested = std::exchange(in_loop_, true);
    NodeHalves body = fixpoint(loop);
    in_loop_ = nested;
    // Nested loops share one count of iterations, on which the two halves must agree.
    if (nested && speculative_scopes() > 0) return false;

    const Node count = ir::local(iteration_, Type::Long);
    const auto counted = [&](Node check, Node repeated) {
      const Node next = ir::set_local(iteration_, ir::binary(Op::Add, count, ir::number(1)));
      return ir::statements(nested ? ir::nothing() : ir::set_local(iteration_, ir::number(-1)),
                            ir::make(Op::Loop, Type::Void,
                                     ir::statements(next, std::move(check), std::move(repeated))));
    };
    // The kernel's verifier goes through every iteration, so a lower bound loads much sooner.
    const bool is_single = !nested && !ir::contains(body.kernel, Op::Loop);
    int64_t bound = wire::kMaxCapturedIterations;
    if (is_single && loop.number != 0) bound = std::min(bound, loop.number);
    Node check = ir::when(ir::binary(Op::GreaterEqual, count, ir::number(bound)),
                          ir::statements(keep(), give_up()));
    halves = {counted(std::move(check), std::move(body.kernel)),
              counted(ir::nothing(), std::move(body.vm))};
    halves.kernel.args.back().number = bound;
    return true;
  }

  const std::vector<Share>& shares_;
  const wire::Features& features_;
  uint32_t next_slot_ = 0;
  uint32_t iteration_ = 0;  // A local of both halves.
  bool in_loop_ = false;
};

}  // namespace

Halves split(const ir::Function& handler, const ir::Program& program,
             const std::vector<Share>& shares, const wire::Features& features) {
  ir::Function code = handler;
  separate_tests(code.body);
  return Splitter(code, program, shares, features).run(code);
}

}  // namespace boardtap::compile
