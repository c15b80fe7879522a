#include "compile/placement/split.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "wire/runtime/record.h"

namespace boardtap::compile {
namespace {

using ir::Node;
using ir::Op;
using ir::Type;
using wire::Intrinsic;
using wire::Sharing;

// Loops and try blocks are cut on trial, and again if that fails, so nesting multiplies the work.
constexpr size_t kMaxVisits = 2'000'000;

// Why the kernel does not know a value. Null if it does.
using Unknown = std::shared_ptr<const std::string>;

Unknown unknown(std::string why) { return std::make_shared<const std::string>(std::move(why)); }

void merge(std::vector<Unknown>& into, const std::vector<Unknown>& other) {
  for (size_t i = 0; i < other.size(); i++) {
    if (!into[i]) into[i] = other[i];
  }
}

struct Cut {
  Node kernel;  // Has the value unless it is unknown. Then it is a statement.
  Node vm;
  Unknown unknown;
};

// A Block, or a region that only the kernel half has.
struct Scope {
  uint32_t label = 0;
  // Set once the VM may or may not be running what the kernel runs here. From then on neither a
  // jump nor a failure may take the kernel past the end of the scope.
  Unknown guessing;
  std::vector<Unknown> at_leaves;
};

// All that a trial cut changes.
struct Flow {
  std::vector<Unknown> locals;
  std::vector<Unknown> ever;  // What has been unknown at any point so far.
  std::vector<Scope> scopes;
  std::set<uint32_t> withdrawn;
  std::optional<PlacedFailure> failure;
  uint32_t hidden_failures = 0;  // Points at which the VM may fail without the kernel knowing.
};

Node keep() { return ir::make(Op::Keep, Type::Void); }
Node give_up() { return ir::intrinsic(Intrinsic::Error, ir::string("")); }
Node shielded(Node body) {
  return ir::indexed(Op::Try, Type::Void, ir::kNone, std::move(body), keep());
}

Node with_args(const Node& node, std::vector<Node> args) {
  return {node.op,   node.type,      std::move(args), node.index, node.number,
          node.text, node.is_signed, node.user,       node.place};
}

class Splitter {
 public:
  Splitter(const ir::Function& handler, const ir::Program& program,
           const std::vector<Share>& shares, const wire::Features& features)
      : handler_(handler),
        program_(program),
        shares_(shares),
        features_(features),
        next_label_(ir::unused_label(handler.body)) {}

  Halves run() {
    Halves halves{.kernel = {.locals = handler_.locals}};
    round_ = ir::add_local(halves.kernel, Type::Long);
    halves.vm.locals = halves.kernel.locals;
    flow_.locals.resize(handler_.locals.size());
    flow_.ever = flow_.locals;
    Cut body = cut(handler_.body);
    if (flow_.failure && flow_.withdrawn.empty()) throw PlacedFailure(*flow_.failure);
    halves.kernel.body = shielded(std::move(body.kernel));
    halves.vm.body = std::move(body.vm);
    halves.withdrawn = std::move(flow_.withdrawn);
    return halves;
  }

 private:
  Sharing sharing_of(const Node& node) const {
    const auto global = global_of(node, program_);
    return global ? shares_[*global].sharing : Sharing::None;
  }

  std::optional<std::string> obstacle(const Node& node) const {
    // With no loop, one long division takes a fifth of what such a kernel allows a program.
    const bool divides = node.op == Op::Divide || node.op == Op::Modulo;
    if (divides && !features_.bounded_loops && node.args[1].op != Op::Number) {
      return "it comes from a division, and this kernel's BPF has no loops";
    }
    return kernel_obstacle(node, program_, shares_, features_);
  }

  // Only the kernel has the answer, so it must be captured.
  bool is_source(const Node& node) const {
    return reads_probe(node) || sharing_of(node) == Sharing::Thread;
  }

  bool has_source(const Node& tree) const {
    return ir::any_of(tree, [&](const Node& node) { return is_source(node); });
  }

  // An expression that the kernel can work out alone, of which the VM needs only the value.
  bool is_closed(const Node& tree) const {
    return tree.type != Type::Void && !ir::any_of(tree, [&](const Node& node) {
             return has_effect(node) || (node.op == Op::Local && flow_.locals[node.index]) ||
                    obstacle(node);
           });
  }

  Unknown guessing() const {
    for (const Scope& scope : flow_.scopes) {
      if (scope.guessing) return scope.guessing;
    }
    return nullptr;
  }

  void assign(uint32_t local, const Unknown& why) {
    flow_.locals[local] = why;
    if (why) flow_.ever[local] = why;
  }

  void forget(const Node& tree, const Unknown& why) {
    for (const uint32_t local : assigned_locals(tree, program_)) assign(local, why);
  }

  Cut cut(const Node& node) {
    if (++visits_ > kMaxVisits) {
      throw PlacedFailure(node.place, "this handler's loops and try blocks nest too deeply",
                          {"move the inner ones into a timer or an end probe"});
    }
    if (is_closed(node)) return has_source(node) ? capture(node) : Cut{node, node};
    switch (node.op) {
      case Op::Local:
        return {ir::nothing(), node, flow_.locals[node.index]};
      case Op::Any:
      case Op::Step:
        return {ir::nothing(), node};
      case Op::Sequence:
        return cut_sequence(node);
      case Op::If:
        return cut_if(node);
      case Op::Block:
        return cut_scope(node.index, node.args[0], nullptr);
      case Op::Leave:
        return cut_leave(node);
      case Op::Loop:
        return cut_loop(node);
      case Op::Foreach:
        return cut_foreach(node);
      case Op::Try:
        return cut_try(node);
      default:
        return cut_operation(node);
    }
  }

  Cut capture(Node source) {
    const uint32_t slot = next_slot_++;
    const Node key = in_loop_ ? ir::local(round_, Type::Long) : ir::number(0);
    // A change to an array has no value, but the VM must learn if it failed.
    if (source.type == Type::Void) {
      source = ir::make(Op::Sequence, Type::Long, std::move(source), ir::number(0));
    }
    const Type type = source.type;
    Node captured = ir::indexed(Op::Captured, type, slot, key);
    captured.place = source.place;
    return {ir::indexed(Op::Capture, type, slot, key, std::move(source)), std::move(captured)};
  }

  Cut cut_operation(const Node& node) {
    std::vector<Node> kernel_args;
    std::vector<Node> vm_args;
    Unknown why;
    for (const Node& arg : node.args) {
      Cut part = cut(arg);
      kernel_args.push_back(std::move(part.kernel));
      vm_args.push_back(std::move(part.vm));
      if (!why) why = part.unknown;
    }
    if (node.op == Op::SetLocal) assign(node.index, why);
    if (is_source(node) && can_capture(node, why)) {
      Cut whole = capture(with_args(node, std::move(kernel_args)));
      vm_args.push_back(std::move(whole.vm));
      whole.vm = {Op::Sequence, node.type, std::move(vm_args)};
      if (node.type == Type::Void) whole.kernel = ir::statements(std::move(whole.kernel));
      return whole;
    }

    if (!why) {
      if (auto reason = obstacle(node)) why = unknown(*reason);
    }
    const bool acts = has_effect(node) && node.op != Op::SetLocal && node.op != Op::Match;
    Node vm = with_args(node, std::move(vm_args));
    if (!why && !acts) return {with_args(node, std::move(kernel_args)), std::move(vm)};

    if (acts || may_fail(node)) kernel_args.push_back(keep());
    if (ir::is_intrinsic(node, Intrinsic::Error)) {
      kernel_args.push_back(give_up());
    } else if (may_fail(node)) {
      flow_.hidden_failures++;
    }
    return {{Op::Sequence, Type::Void, std::move(kernel_args)}, std::move(vm), why};
  }

  bool can_capture(const Node& source, const Unknown& operands) {
    if (reads_probe(source)) {
      if (operands && !flow_.failure) {
        flow_.failure.emplace(
            source.place, "this read cannot be made at the probe",
            std::vector<std::string>{
                "the kernel cannot work out where or how much to read, because " + *operands,
                "read the value first, and keep that instead of its address; or in a return probe, "
                "take the address with @entry()"});
      }
      return !operands;
    }
    const bool survives_errors =
        program_.limits.errors > 0 || program_.limits.suppress_handler_errors;
    const bool certain = !guessing() && !(survives_errors && flow_.hidden_failures > 0);
    if (!operands && (certain || !writes_global(source))) return true;
    flow_.withdrawn.insert(source.index);
    return false;
  }

  Cut cut_sequence(const Node& node) {
    Cut whole{ir::nothing(), ir::make(Op::Sequence, node.type)};
    for (const Node& arg : node.args) {
      Cut part = cut(arg);
      whole.kernel.args.push_back(std::move(part.kernel));
      whole.vm.args.push_back(std::move(part.vm));
      if (node.type != Type::Void) whole.unknown = part.unknown;
    }
    if (!whole.unknown) whole.kernel.type = node.type;
    return whole;
  }

  Cut cut_if(const Node& node) {
    Cut test = cut(node.args[0]);
    Cut then;
    Cut otherwise;
    Cut whole;
    if (test.unknown) {
      then = guess(node.args[1], test.unknown);
      otherwise = guess(node.args[2], test.unknown);
      whole.unknown = test.unknown;
      whole.kernel = ir::statements(std::move(test.kernel), std::move(then.kernel),
                                    std::move(otherwise.kernel));
    } else {
      std::vector<Unknown> other = flow_.locals;
      then = cut(node.args[1]);
      std::swap(other, flow_.locals);
      otherwise = cut(node.args[2]);
      merge(flow_.locals, other);
      if (node.type != Type::Void) whole.unknown = then.unknown ? then.unknown : otherwise.unknown;
      whole.kernel =
          ir::make(Op::If, whole.unknown ? Type::Void : node.type, std::move(test.kernel),
                   std::move(then.kernel), std::move(otherwise.kernel));
    }
    whole.vm = ir::make(Op::If, node.type, std::move(test.vm), std::move(then.vm),
                        std::move(otherwise.vm));
    return whole;
  }

  // Code that the kernel runs without knowing whether the VM will.
  Cut guess(const Node& body, const Unknown& why) {
    Cut whole = cut_scope(next_label_++, body, why);
    whole.vm = std::move(Node(std::move(whole.vm)).args[0]);
    return whole;
  }

  Cut cut_scope(uint32_t label, const Node& body, const Unknown& why) {
    flow_.scopes.push_back({label, why});
    Cut inner = cut(body);
    const Scope scope = std::move(flow_.scopes.back());
    flow_.scopes.pop_back();
    merge(flow_.locals, scope.at_leaves);
    Node kernel = ir::block(label, std::move(inner.kernel));
    if (scope.guessing) {
      forget(body, scope.guessing);
      if (ir::any_of(kernel, may_fail)) {
        flow_.hidden_failures++;
        kernel = shielded(std::move(kernel));
      }
    }
    return {std::move(kernel), ir::block(label, std::move(inner.vm))};
  }

  Cut cut_leave(const Node& node) {
    auto exit = flow_.scopes.rbegin();
    while (exit->label != node.index && !exit->guessing) ++exit;
    auto target = exit;
    while (target->label != node.index) ++target;
    if (!target->guessing) target->guessing = exit->guessing;
    exit->at_leaves.resize(flow_.locals.size());
    merge(exit->at_leaves, flow_.locals);
    return {ir::leave(exit->label), node};
  }

  // A body that the VM repeats, and the kernel runs once for what does not change.
  Cut cut_once(const Node& loop, const Node& body, const Unknown& why) {
    forget(loop, why);
    return guess(body, why);
  }

  Cut cut_foreach(const Node& node) {
    Cut whole{ir::nothing(), with_args(node, {})};
    const Unknown why = unknown("it comes from a foreach");
    for (const Node& arg : node.args) {
      Cut part = &arg == &node.args.back() ? cut_once(node, arg, why) : cut(arg);
      whole.kernel.args.push_back(std::move(part.kernel));
      whole.vm.args.push_back(std::move(part.vm));
    }
    return whole;
  }

  Cut cut_loop(const Node& node) {
    const Flow before = flow_;
    const char* why = in_loop_ ? "it changes in an inner loop whose rounds only the agent can count"
                               : "it changes in a loop";
    Cut once = cut_once(node, node.args[0], unknown(why));
    const bool enough = flow_.failure.has_value() == before.failure.has_value() &&
                        flow_.withdrawn.size() == before.withdrawn.size();
    if (!enough) {
      Flow unfollowed = std::exchange(flow_, before);
      Cut followed = follow_loop(node);
      // Nested loops share one count of rounds, on which the two halves must agree.
      if (!in_loop_ || !guessing()) return followed;
      flow_ = std::move(unfollowed);
    }
    // Even a loop that does nothing can run out of actions.
    return {ir::statements(keep(), std::move(once.kernel)),
            ir::make(Op::Loop, Type::Void, std::move(once.vm))};
  }

  // A loop that the kernel runs too, such as a walk over a list. Captures carry the round.
  Cut follow_loop(const Node& node) {
    const auto doubts = [&] {
      return std::count_if(flow_.locals.begin(), flow_.locals.end(),
                           [](const Unknown& local) { return local != nullptr; }) +
             std::count_if(flow_.scopes.begin(), flow_.scopes.end(),
                           [](const Scope& scope) { return scope.guessing != nullptr; });
    };
    const bool nested = std::exchange(in_loop_, true);
    Cut body;
    for (ptrdiff_t assumed = -1; assumed != doubts();) {
      assumed = doubts();
      const std::vector<Unknown> at_top = flow_.locals;
      body = cut(node.args[0]);
      merge(flow_.locals, at_top);
    }
    in_loop_ = nested;

    const Node round = ir::local(round_, Type::Long);
    const auto counted = [&](Node check, Node repeated) {
      const Node next = ir::set_local(round_, ir::binary(Op::Add, round, ir::number(1)));
      return ir::statements(nested ? ir::nothing() : ir::set_local(round_, ir::number(-1)),
                            ir::make(Op::Loop, Type::Void,
                                     ir::statements(next, std::move(check), std::move(repeated))));
    };
    // The kernel's verifier goes through every round, so a lower bound loads much sooner.
    const bool is_alone =
        !nested && !ir::any_of(body.kernel, [](const Node& part) { return part.op == Op::Loop; });
    int64_t most = wire::kMaxCapturedRounds;
    if (is_alone && node.number != 0) most = std::min(most, node.number);
    Node bound = ir::when(ir::binary(Op::GreaterEqual, round, ir::number(most)),
                          ir::statements(keep(), give_up()));
    Node kernel = counted(std::move(bound), std::move(body.kernel));
    kernel.args.back().number = most;
    return {std::move(kernel), counted(ir::nothing(), std::move(body.vm))};
  }

  Cut cut_try(const Node& node) {
    const Flow before = flow_;
    flow_.ever = flow_.locals;
    Cut body = cut(node.args[0]);
    const auto assemble = [&](Node kernel, Cut& handler) {
      return Cut{std::move(kernel), with_args(node, {std::move(body.vm), std::move(handler.vm)})};
    };
    const Unknown why = unknown("it depends on an error that only the agent sees");
    const bool same_guesses =
        std::equal(before.scopes.begin(), before.scopes.end(), flow_.scopes.begin(),
                   [](const Scope& a, const Scope& b) { return a.guessing == b.guessing; });
    if (flow_.hidden_failures == before.hidden_failures && same_guesses) {
      const std::vector<Unknown> after_body = std::exchange(flow_.locals, flow_.ever);
      merge(flow_.ever, before.ever);
      if (node.index != ir::kNone) assign(node.index, why);
      Cut handler = cut(node.args[1]);
      merge(flow_.locals, after_body);
      return assemble(ir::indexed(Op::Try, Type::Void, ir::kNone, std::move(body.kernel),
                                  std::move(handler.kernel)),
                      handler);
    }
    flow_ = before;
    body = guess(node.args[0], why);
    if (node.index != ir::kNone) assign(node.index, why);
    Cut handler = guess(node.args[1], why);
    return assemble(ir::statements(std::move(body.kernel), std::move(handler.kernel)), handler);
  }

  const ir::Function& handler_;
  const ir::Program& program_;
  const std::vector<Share>& shares_;
  const wire::Features& features_;
  Flow flow_;
  uint32_t next_label_;
  uint32_t next_slot_ = 0;
  uint32_t round_ = 0;
  bool in_loop_ = false;
  size_t visits_ = 0;
};

}  // namespace

Halves split(const ir::Function& handler, const ir::Program& program,
             const std::vector<Share>& shares, const wire::Features& features) {
  return Splitter(handler, program, shares, features).run();
}

}  // namespace boardtap::compile
