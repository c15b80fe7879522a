#include "compile/ir/simplify.h"

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/fold.h"

namespace boardtap::compile {
namespace {

constexpr int kMaxIterations = 12;

bool is_empty(const Node& node) { return node.op == Op::Sequence && node.args.empty(); }

// One iteration over a handler.
class Simplifier {
 public:
  Simplifier(const ir::Function& handler, const wire::Site& site, const ir::Program& program)
      : site_(site),
        string_size_(program.limits.string_size),
        reads_(handler.locals.size()),
        writes_(handler.locals.size()) {
    for (const uint32_t local : assigned_locals(handler.body, program)) writes_[local]++;
    ir::for_each(handler.body, [&](const Node& node) {
      if (node.op == Op::Local) reads_[node.index]++;
      if (node.op == Op::Leave) leaves_.insert(node.index);
    });
  }

  bool changed() const { return changed_; }

  void visit(Node& node) {
    if (node.op == Op::Sequence) return visit_sequence(node);
    for (Node& arg : node.args) visit(arg);
    switch (node.op) {
      case Op::Local:
        if (writes_[node.index] == 0) return replace(node, ir::zero(node.type));
        if (auto value = values_.find(node.index); value != values_.end()) {
          replace(node, value->second);
        }
        return;
      case Op::SetLocal:
        if (reads_[node.index] == 0) replace(node, ir::statements(std::move(node.args[0])));
        return;
      case Op::Intrinsic:
        return fold_site(node);
      case Op::If:
        return fold_if(node);
      case Op::Block:
        changed_ |= drop_final_leaves(node.args[0], node.index);
        if (!leaves_.contains(node.index)) replace(node, ir::statements(std::move(node.args[0])));
        return;
      case Op::Try:
        if (node.index != ir::kNone && reads_[node.index] == 0) node.index = ir::kNone;
        if (!ir::any_of(node.args[0], may_fail)) {
          replace(node, ir::statements(std::move(node.args[0])));
        }
        return;
      default:
        return fold_operator(node);
    }
  }

 private:
  void replace(Node& node, Node by) {
    node = std::move(by);
    changed_ = true;
  }

  Node text(const std::string& value) const {
    return ir::string(value.substr(0, string_size_ - 1));
  }

  void fold_site(Node& node) {
    const Intrinsic id = ir::intrinsic_of(node);
    if (id == Intrinsic::ProbePoint) replace(node, text(site_.point));
    if (id == Intrinsic::ProbeName) replace(node, text(site_.name));
    if (id == Intrinsic::ProbeFunction) replace(node, text(site_.function));
    // Where it holds, lowering has said so.
    if (id == Intrinsic::AtCall) replace(node, ir::number(0));
    if (const auto value = site_constant(id, site_)) replace(node, ir::number(*value));
  }

  void fold_if(Node& node) {
    if (node.args[0].op == Op::Number) {
      Node& taken = node.args[node.args[0].number != 0 ? 1 : 2];
      replace(node, ir::make(Op::Sequence, node.type, std::move(taken)));
    } else if (is_empty(node.args[1]) && is_empty(node.args[2])) {
      replace(node, ir::statements(std::move(node.args[0])));
    }
  }

  void fold_operator(Node& node) {
    if (node.args.size() != 2) return;
    const Node& a = node.args[0];
    const Node& b = node.args[1];
    std::optional<int64_t> value;
    if (a.op == Op::Number && b.op == Op::Number) value = calculate(node.op, a.number, b.number);
    if (a.op == Op::String && b.op == Op::String) {
      if (node.op == Op::Concat) return replace(node, text(a.text + b.text));
      value = calculate(node.op, a.text, b.text);
    }
    if (value) replace(node, ir::number(*value));
  }

  // A local that is assigned once has that value in all that follows in the same sequence.
  bool is_constant_definition(const Node& node) const {
    return node.op == Op::SetLocal && writes_[node.index] == 1 &&
           node.args[0].is(Op::Number, Op::String, Intrinsic::Tid);
  }

  void visit_sequence(Node& node) {
    std::vector<Node> kept;
    std::vector<uint32_t> defined;
    bool left = false;
    const auto add_statement = [&](Node statement) {
      if (left || is_removable(statement)) return;
      left = statement.op == Op::Leave;
      if (is_constant_definition(statement)) {
        values_[statement.index] = statement.args[0];
        defined.push_back(statement.index);
      }
      kept.push_back(std::move(statement));
    };

    const bool has_value = node.type != Type::Void;
    for (Node& arg : node.args) {
      visit(arg);
      const bool is_value = has_value && &arg == &node.args.back();
      std::vector<Node> parts;
      if (arg.op == Op::Sequence) {
        parts = std::move(arg.args);
      } else {
        parts.push_back(std::move(arg));
      }
      for (Node& part : parts) {
        if (is_value && &part == &parts.back()) {
          kept.push_back(std::move(part));
        } else {
          add_statement(std::move(part));
        }
      }
    }
    for (const uint32_t local : defined) values_.erase(local);
    changed_ |= kept.size() != node.args.size();
    node.args = std::move(kept);
    if (has_value) forward_result(node.args);
    if (node.args.size() == 1 && node.args[0].type == node.type) {
      replace(node, std::move(node.args[0]));
    }
  }

  // `result = VALUE; result`, as an inlined function ends, is VALUE.
  void forward_result(std::vector<Node>& steps) {
    if (steps.size() < 2 || steps.back().op != Op::Local) return;
    const uint32_t result = steps.back().index;
    Node& before = steps[steps.size() - 2];
    if (before.op != Op::SetLocal || before.index != result || reads_[result] != 1) return;
    steps.pop_back();
    replace(before, std::move(before.args[0]));
  }

  const wire::Site& site_;
  uint32_t string_size_;
  std::vector<uint32_t> reads_;
  std::vector<uint32_t> writes_;
  std::set<uint32_t> leaves_;
  std::map<uint32_t, Node> values_;
  bool changed_ = false;
};

}  // namespace

void simplify(ir::Function& handler, const wire::Site& site, const ir::Program& program) {
  for (int iteration = 0; iteration < kMaxIterations; iteration++) {
    Simplifier simplifier(handler, site, program);
    simplifier.visit(handler.body);
    if (!simplifier.changed()) break;
  }
}

}  // namespace boardtap::compile
