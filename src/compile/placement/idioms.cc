#include "compile/placement/idioms.h"

#include <algorithm>
#include <map>
#include <span>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/simplify.h"

namespace boardtap::compile {
namespace {

using wire::Extreme;

constexpr size_t kMaxNamedKeys = 32;

bool is_same(const Node& a, const Node& b) {
  return a.op == b.op && a.index == b.index && a.number == b.number && a.text == b.text &&
         a.is_signed == b.is_signed && a.user == b.user &&
         std::ranges::equal(a.args, b.args, is_same);
}

// The one statement of a branch, beside the Steps that count it. Null if it has none, or several.
Node* sole_statement(Node& branch) {
  if (branch.op != Op::Sequence) return &branch;
  const auto acts = [](const Node& step) { return step.op != Op::Step; };
  if (std::ranges::count_if(branch.args, acts) != 1) return nullptr;
  return &*std::ranges::find_if(branch.args, acts);
}

// What was rewritten for one global.
struct Use {
  std::set<size_t> handlers;
  std::set<Extreme> extremes;
  uint32_t call_name_keys = 0;
};

class Rewriter {
 public:
  Rewriter(const ir::Program& program, const std::set<uint32_t>& refused)
      : program_(program), refused_(refused) {}

  // None if the handler has no idiom.
  std::optional<ir::Function> rewrite(size_t index) {
    const ir::Handler& handler = program_.handlers[index];
    if (!wire::in_kernel(handler.site.trigger()) ||
        !ir::contains(handler.code.body, Op::Store, Intrinsic::CallName)) {
      return std::nullopt;
    }
    handler_ = index;
    changed_ = false;
    code_ = handler.code;
    assignments_.assign(code_.locals.size(), 0);
    for (const uint32_t local : assigned_locals(code_.body, program_)) assignments_[local]++;
    visit(code_.body);
    if (!changed_) return std::nullopt;
    simplify(code_, handler.site, program_);
    return std::move(code_);
  }

  const std::map<uint32_t, Use>& uses() const { return uses_; }

 private:
  Use& note(uint32_t global) {
    changed_ = true;
    uses_[global].handlers.insert(handler_);
    return uses_[global];
  }

  void visit(Node& node) {
    if (node.op == Op::Sequence) return visit_sequence(node);
    if (node.op == Op::If && node.type == Type::Void) rewrite_extreme(node);
    for (Node& arg : node.args) visit(arg);
    if (node.is(Op::Increase, Op::Sample, Op::Store)) rewrite_keys(node);
  }

  // After the only assignment to a local, the rest of its sequence can have the number behind it.
  void visit_sequence(Node& sequence) {
    const std::map<uint32_t, uint32_t> outer = numbers_;
    for (Node& step : sequence.args) {
      visit(step);
      if (step.op != Op::SetLocal || assignments_[step.index] != 1) continue;
      Node value = step.args[0];
      if (!strip_name(value)) continue;
      const uint32_t number = numbers_[step.index] = ir::add_local(code_, Type::Long);
      step = ir::statements(
          ir::set_local(number, std::move(value)),
          ir::set_local(step.index,
                        ir::intrinsic(Intrinsic::CallName, ir::local(number, Type::Long))));
    }
    numbers_ = outer;
  }

  // Turns the name of a system call into its number. False, with no change, for any other value.
  bool strip_name(Node& value) const {
    if (value.is(Intrinsic::CallName)) {
      value = Node(std::move(value.args[0]));
    } else if (value.op == Op::Local && numbers_.contains(value.index)) {
      value = ir::local(numbers_.at(value.index), Type::Long);
    } else if (value.op == Op::Sequence && value.type == Type::String &&
               strip_name(value.args.back())) {
      value.type = Type::Long;
    } else {
      return false;
    }
    return true;
  }

  void rewrite_keys(Node& change) {
    const wire::Global& global = program_.globals[change.index];
    // Several numbers can have one name, so an array that the script has made small might not fit.
    if (refused_.contains(change.index) || global.capacity < wire::Limits().map_entries) return;
    for (size_t i = 0; i < std::min(global.keys.size(), kMaxNamedKeys); i++) {
      if (strip_name(change.args[i])) note(change.index).call_name_keys |= 1U << i;
    }
  }

  void rewrite_extreme(Node& branch) {
    Node& test = branch.args[0];
    Node* store = sole_statement(branch.args[1]);
    if (!test.is(Op::Less, Op::LessEqual, Op::Greater, Op::GreaterEqual) ||
        test.args[0].type != Type::Long || !is_removable(branch.args[2]) || store == nullptr ||
        store->op != Op::Store || refused_.contains(store->index)) {
      return;
    }
    const Node& value = store->args.back();
    const std::span keys(store->args.begin(), store->args.end() - 1);
    const size_t old_side = is_same(test.args[0], value) ? 1 : 0;
    Node& old = test.args[old_side];
    if (!is_same(test.args[1 - old_side], value) || ir::any_of(value, has_effect) ||
        old.op != Op::Load || old.index != store->index ||
        !std::ranges::equal(old.args, keys, is_same) || !std::ranges::all_of(keys, is_removable)) {
      return;
    }
    const bool is_maximum = test.is(Op::Greater, Op::GreaterEqual) == (old_side == 1);
    note(store->index).extremes.insert(is_maximum ? Extreme::Maximum : Extreme::Minimum);
    store->op = Op::Sample;
    // A missing entry reads as 0, and is made only by a value that passes that.
    (keys.empty() ? test : old) = ir::number(keys.empty() ? 1 : 0);
  }

  const ir::Program& program_;
  const std::set<uint32_t>& refused_;
  std::map<uint32_t, Use> uses_;
  size_t handler_ = 0;
  bool changed_ = false;
  ir::Function code_;
  std::vector<uint32_t> assignments_;     // For each local of the script's: how many it has.
  std::map<uint32_t, uint32_t> numbers_;  // From a local with a call's name to one with its number.
};

// Whether the rest of the script leaves the rewritten uses their meaning.
bool is_consistent(const ir::Program& program, uint32_t global, const Use& use) {
  const size_t keys = program.globals[global].keys.size();
  bool holds = use.extremes.size() <= 1;
  for (const ir::Handler& handler : program.handlers) {
    const wire::Trigger trigger = handler.site.trigger();
    if (trigger == wire::Trigger::End) continue;
    for_each_reachable(handler.code.body, program, [&](const Node& node) {
      if (!writes_global(node) || node.index != global) return;
      if (!wire::in_kernel(trigger)) {
        // It could leave an entry that a value passes without passing 0.
        holds &= use.extremes.empty() || keys == 0 || node.op == Op::Delete;
        return;
      }
      holds &= use.extremes.empty() || node.op == Op::Sample;
      for (size_t i = 0; i < std::min(keys, kMaxNamedKeys); i++) {
        holds &= (use.call_name_keys >> i & 1) == 0 || node.args[i].type == Type::Long;
      }
    });
  }
  return holds;
}

}  // namespace

PlacedWithIdioms place_with_idioms(const ir::Program& program, const Target& target,
                                   const std::set<uint32_t>& too_large) {
  for (std::set<uint32_t> refused;;) {
    Rewriter rewriter(program, refused);
    std::optional<ir::Program> rewritten;
    for (size_t i = 0; i < program.handlers.size(); i++) {
      std::optional<ir::Function> code = rewriter.rewrite(i);
      if (!code) continue;
      if (!rewritten) rewritten = program;
      rewritten->handlers[i].code = std::move(*code);
    }
    if (!rewritten) return {place(program, target, too_large)};

    const size_t before = refused.size();
    for (const auto& [index, use] : rewriter.uses()) {
      if (!is_consistent(*rewritten, index, use)) refused.insert(index);
      wire::Global& global = rewritten->globals[index];
      global.call_name_keys = use.call_name_keys;
      if (!use.extremes.empty()) global.extreme = *use.extremes.begin();
    }
    if (refused.size() > before) continue;
    Placed placed = place(*rewritten, target, too_large);
    for (const auto& [index, use] : rewriter.uses()) {
      const auto is_whole = [&](size_t i) { return placed.placements[i].engine == Engine::Kernel; };
      if (!accumulates(placed.shares[index].sharing) ||
          !std::ranges::all_of(use.handlers, is_whole))
        refused.insert(index);
    }
    if (refused.size() == before) return {std::move(placed), std::move(rewritten)};
  }
}

}  // namespace boardtap::compile
