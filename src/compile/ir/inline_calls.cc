#include "compile/ir/inline_calls.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "compile/ir/build.h"

namespace boardtap::compile {
namespace {

// A few functions that each call the next twice would otherwise grow without practical end.
constexpr size_t kMaxAddedNodes = 20000;
constexpr int kMaxDepth = 300;

class Inliner {
 public:
  Inliner(ir::Function& handler, ir::Program& program, const std::vector<bool>& wanted)
      : handler_(handler),
        program_(program),
        wanted_(wanted),
        next_label_(ir::unused_label(handler.body)) {}

  void visit(Node& node, int depth, bool repeated) {
    repeated = repeated || node.is(Op::Loop, Op::Foreach);
    for (Node& arg : node.args) visit(arg, depth + 1, repeated);
    if (node.op != Op::Call || !wanted_[node.index]) return;
    if (depth > kMaxDepth || added_ > kMaxAddedNodes) return;
    if (std::find(active_.begin(), active_.end(), node.index) != active_.end()) return;

    active_.push_back(node.index);
    node = expand(std::move(node), repeated);
    visit(node.args.back(), depth + 1, repeated);
    active_.pop_back();
  }

 private:
  Node expand(Node call, bool repeated) {
    const ir::Function& callee = program_.functions[call.index];
    const auto first_local = static_cast<uint32_t>(handler_.locals.size());
    handler_.locals.insert(handler_.locals.end(), callee.locals.begin(), callee.locals.end());

    Node expansion = ir::make(Op::Sequence, call.type);
    for (uint32_t i = 0; i < callee.locals.size(); i++) {
      if (i < callee.parameters) {
        expansion.args.push_back(ir::set_local(first_local + i, std::move(call.args[i])));
      } else if (repeated) {
        expansion.args.push_back(ir::set_local(first_local + i, ir::zero(callee.locals[i])));
      }
    }

    Node body = callee.body;
    ir::for_each(body, [&](Node& node) {
      added_++;
      renumber(node, first_local);
      if (node.place == wire::kNoPlace) node.place = call.place;
    });
    next_label_ += ir::unused_label(callee.body);
    expansion.args.push_back(std::move(body));
    return expansion;
  }

  void renumber(Node& node, uint32_t first_local) {
    if (node.is(Op::Local, Op::SetLocal, Op::Try) && node.index != ir::kNone) {
      node.index += first_local;
    }
    if (node.is(Op::Block, Op::Leave)) node.index += next_label_;
    if (node.op != Op::Foreach) return;
    ir::ForeachLoop loop = program_.foreach_loops[node.index];
    for (uint32_t& local : loop.key_registers) local += first_local;
    if (loop.value_register != ir::kNone) loop.value_register += first_local;
    node.index = static_cast<uint32_t>(program_.foreach_loops.size());
    program_.foreach_loops.push_back(std::move(loop));
  }

  ir::Function& handler_;
  ir::Program& program_;
  const std::vector<bool>& wanted_;
  uint32_t next_label_;
  std::vector<uint32_t> active_;
  size_t added_ = 0;
};

}  // namespace

void inline_calls(ir::Function& handler, ir::Program& program, const std::vector<bool>& wanted) {
  Inliner(handler, program, wanted).visit(handler.body, 0, false);
}

}  // namespace boardtap::compile
