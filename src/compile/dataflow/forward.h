// Forward dataflow analysis of a handler, by abstract interpretation of its tree.
//
// This class follows branches, blocks, loops and try, and keeps an abstract value for each local.
// A back end derives from it, and says what each operation gives and how two values join.
//
// A value is *opaque* if the back end's generated code will not have it even at run time. Code that
// an opaque value controls is *speculated*: the generated code runs it whether or not the handler
// would, so all that it assigns is opaque afterwards, and no jump can leave it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"

namespace boardtap::compile::dataflow {

// A back end that rewrites the tree needs a result for every node, so it visits dead code too.
enum class DeadCode : uint8_t { Skip, Visit };

// `Value` describes a local, and Value() is one that has not been assigned. `Result` is what a node
// gives, and Result() if it is dead. `Facts` is all else that backtracking must undo.
template <class Value, class Result, class Facts>
class Forward {
 protected:
  using Locals = std::optional<std::vector<Value>>;  // None where no path leads.

  // A Block, or speculated code. It is speculative from the moment that `condition` is opaque.
  struct Scope {
    uint32_t label = 0;
    Value condition;
    Locals at_leaves;
  };

  struct State {
    Facts facts;
    Locals locals;
    std::vector<Scope> scopes;
    std::vector<Locals> at_catches;        // For each enclosing try.
    std::optional<PlacedFailure> refusal;  // The first thing that the back end cannot do.
    uint32_t opaque_failures = 0;  // Points where the handler may fail, unseen by generated code.
  };

  Forward(const ir::Function& handler, const ir::Program& program, DeadCode dead_code, Facts facts)
      : program_(program),
        state_{std::move(facts), std::vector<Value>(handler.locals.size())},
        dead_code_(dead_code),
        next_label_(ir::unused_label(handler.body)) {}
  virtual ~Forward() = default;

  // The result of a node, from those of its arguments. Jumps and assignments are already done.
  virtual Result transfer(const Node& node, std::vector<Result> args, bool speculated) = 0;
  virtual Value value_of(const Result& result) const = 0;
  virtual Value join(const Value& a, const Value& b) const = 0;
  // Stands for whatever a Loop or a Foreach assigns, or for the error that a Try catches.
  virtual Value unknown_in(const Node& node) const = 0;
  // Tries a loop by unroll() or fixpoint(), when one visit of its body has added to problems().
  virtual bool follow(const Node& loop, Result& result) = 0;

  virtual size_t problems() const { return state_.refusal ? 1 : 0; }
  virtual std::optional<int64_t> constant(const Value&) const { return std::nullopt; }
  virtual bool is_opaque(const Value&) const { return false; }
  // The result of a tree that need not be walked.
  virtual std::optional<Result> shortcut(const Node&) { return std::nullopt; }
  virtual void close_scope(const Scope&, Result& /*body*/) {}

  Result visit(const Node& node) {
    if (!is_live()) return Result();
    if (++visits_ > kMaxVisits) {
      throw PlacedFailure(node.place, "this handler's loops and try blocks nest too deeply",
                          {"move the inner ones into a timer or an end probe"});
    }
    if (auto result = shortcut(node)) return std::move(*result);
    std::vector<Result> args(node.args.size());
    bool speculated = false;
    switch (node.op) {
      case Op::If:
        speculated = visit_if(node, args);
        break;
      case Op::Try:
        speculated = visit_try(node, args);
        break;
      case Op::Block:
        args[0] = visit_scope(node.index, node.args[0], Value());
        break;
      case Op::Leave:
        leave(node.index);
        break;
      case Op::Loop:
        return visit_loop(node);
      case Op::Foreach:
        return summarize(node);
      default:
        for (size_t i = 0; i < args.size(); i++) args[i] = visit(node.args[i]);
        if (node.op == Op::SetLocal && is_live()) assign(node.index, value_of(args[0]));
    }
    return transfer(node, std::move(args), speculated);
  }

  // Visits a loop's body for each iteration. False unless every path has left the loop by then.
  bool unroll(const Node& loop, int max_iterations) {
    for (int i = 0; i <= max_iterations && is_live() && visits_ < kMaxVisitsToUnroll; i++) {
      visit(loop.args[0]);
    }
    return !state_.locals && !state_.refusal;
  }

  // Visits a loop's body until nothing more becomes opaque, and gives its last result.
  Result fixpoint(const Node& loop) {
    const auto opaque = [&] {
      return speculative_scopes() + std::ranges::count_if(*state_.locals, [&](const Value& value) {
               return is_opaque(value);
             });
    };
    Result body;
    for (ptrdiff_t assumed = -1; std::exchange(assumed, opaque()) != opaque();) {
      const Locals at_top = state_.locals;
      body = visit(loop.args[0]);
      merge(state_.locals, at_top);
    }
    return body;
  }

  bool is_live() const {
    return dead_code_ == DeadCode::Visit || (state_.locals && !state_.refusal);
  }
  void end_path() {
    if (dead_code_ == DeadCode::Skip) state_.locals.reset();
  }
  const Value& local(uint32_t index) const { return (*state_.locals)[index]; }

  ptrdiff_t speculative_scopes() const {
    return std::ranges::count_if(state_.scopes,
                                 [&](const Scope& scope) { return is_opaque(scope.condition); });
  }
  // The scope that a jump to `label` really leaves.
  Scope& exit_for(uint32_t label) {
    return *std::find_if(state_.scopes.rbegin(), state_.scopes.rend(), [&](const Scope& scope) {
      return scope.label == label || is_opaque(scope.condition);
    });
  }

  const ir::Program& program_;
  State state_;

 private:
  // Loops and try blocks are visited again after backtracking, so nesting multiplies the work.
  static constexpr size_t kMaxVisits = 2'000'000;
  static constexpr size_t kMaxVisitsToUnroll = 500'000;

  void merge(Locals& into, const Locals& other) const {
    if (into && other) {
      for (size_t i = 0; i < into->size(); i++) (*into)[i] = join((*into)[i], (*other)[i]);
    } else if (other) {
      into = other;
    }
  }

  void assign(uint32_t index, const Value& value) {
    if (state_.locals) (*state_.locals)[index] = value;
    for (Locals& locals : state_.at_catches) {
      if (locals) (*locals)[index] = join((*locals)[index], value);
    }
  }

  void assign_all(const Node& tree, const Value& value) {
    for (const uint32_t index : assigned_locals(tree, program_)) assign(index, value);
  }

  Result visit_scope(uint32_t label, const Node& body, const Value& condition) {
    state_.scopes.push_back({label, condition});
    Result result = visit(body);
    const Scope scope = std::move(state_.scopes.back());
    state_.scopes.pop_back();
    merge(state_.locals, scope.at_leaves);
    if (is_opaque(scope.condition)) assign_all(body, scope.condition);
    close_scope(scope, result);
    return result;
  }

  Result visit_under(const Value& condition, const Node& body) {
    return is_opaque(condition) ? visit_scope(next_label_++, body, condition) : visit(body);
  }

  // After a jump out of speculated code, the rest of the block that it aims at is speculative too.
  void leave(uint32_t label) {
    Scope& exit = exit_for(label);
    Scope& target = *std::ranges::find(state_.scopes, label, &Scope::label);
    if (!is_opaque(target.condition)) target.condition = exit.condition;
    merge(exit.at_leaves, state_.locals);
    end_path();
  }

  bool visit_if(const Node& node, std::vector<Result>& args) {
    args[0] = visit(node.args[0]);
    const Value test = value_of(args[0]);
    if (const auto number = constant(test)) {
      const size_t taken = *number != 0 ? 1 : 2;
      args[taken] = visit(node.args[taken]);
    } else if (is_opaque(test)) {
      for (const size_t i : {1, 2}) args[i] = visit_under(test, node.args[i]);
    } else {
      Locals other = state_.locals;
      args[1] = visit(node.args[1]);
      std::swap(other, state_.locals);
      args[2] = visit(node.args[2]);
      merge(state_.locals, other);
    }
    return is_opaque(test);
  }

  // Both parts are speculated unless the generated code can tell whether the body fails.
  bool visit_try(const Node& node, std::vector<Result>& args) {
    const Value error = unknown_in(node);
    std::optional<State> before = is_opaque(error) ? std::optional(state_) : std::nullopt;
    const ptrdiff_t speculative = speculative_scopes();
    state_.at_catches.push_back(state_.locals);
    args[0] = visit(node.args[0]);
    const bool speculated = before && (state_.opaque_failures != before->opaque_failures ||
                                       speculative_scopes() != speculative);
    Locals after_body;
    if (speculated) {
      state_ = std::move(*before);
      args[0] = visit_under(error, node.args[0]);
    } else {
      after_body = std::exchange(state_.locals, std::move(state_.at_catches.back()));
      state_.at_catches.pop_back();
    }
    if (node.index != ir::kNone) assign(node.index, error);
    args[1] = speculated ? visit_under(error, node.args[1]) : visit(node.args[1]);
    merge(state_.locals, after_body);
    return speculated;
  }

  // One visit of the body stands for every iteration, once all that the loop assigns is unknown.
  Result summarize(const Node& loop) {
    std::vector<Result> args(loop.args.size());
    for (size_t i = 0; i + 1 < args.size(); i++) args[i] = visit(loop.args[i]);
    const Value varying = unknown_in(loop);
    assign_all(loop, varying);
    Locals at_top = state_.locals;
    args.back() = visit_under(varying, loop.args.back());
    state_.locals = std::move(at_top);
    if (loop.op == Op::Loop) end_path();
    return transfer(loop, std::move(args), is_opaque(varying));
  }

  Result visit_loop(const Node& loop) {
    State other = state_;
    const size_t problems_before = problems();
    Result result = summarize(loop);
    if (problems() == problems_before) return result;
    std::swap(other, state_);
    if (!follow(loop, result)) state_ = std::move(other);
    return result;
  }

  DeadCode dead_code_;
  uint32_t next_label_;
  size_t visits_ = 0;
};

}  // namespace boardtap::compile::dataflow
