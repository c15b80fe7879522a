#include "compile/ir/effects.h"

#include "compile/ir/build.h"

namespace boardtap::compile {

using wire::Purity;

bool reads_probe(const Node& node) {
  switch (node.op) {
    case Op::Register:
    case Op::Frame:
    case Op::CurrentTask:
    case Op::KernelAddress:
    case Op::Field:
    case Op::FieldText:
    case Op::ReadNumber:
    case Op::ReadString:
      return true;
    default:
      return false;
  }
}

bool agent_can_read(const Node& node) {
  return node.op == Op::CurrentTask || node.op == Op::KernelAddress ||
         ((node.op == Op::ReadNumber || node.op == Op::ReadString) && !node.user);
}

bool may_fail(const Node& node) {
  switch (node.op) {
    case Op::Divide:
    case Op::Modulo:
      return node.args[1].op != Op::Number || node.args[1].number == 0;
    case Op::Store:
    case Op::Increase:
    case Op::Sample:
      return node.args.size() > 1;  // An array can be full.
    case Op::Intrinsic:
      return ir::is_intrinsic(node, Intrinsic::Error) ||
             wire::info(ir::intrinsic_of(node)).purity == Purity::State;
    case Op::Call:
    case Op::Extract:
    case Op::Bucket:
    case Op::PrintHistogram:
    case Op::FormatHistogram:
    case Op::ReadNumber:
    case Op::ReadString:
    case Op::Captured:
      return true;
    default:
      return false;
  }
}

bool has_effect(const Node& node) {
  switch (node.op) {
    case Op::SetLocal:
    case Op::Match:
    case Op::Leave:
    case Op::Loop:
    case Op::Foreach:
    case Op::Step:
    case Op::Call:
    case Op::Print:
    case Op::PrintHistogram:
    case Op::Capture:
    case Op::Keep:
      return true;
    case Op::Intrinsic:
      return wire::info(ir::intrinsic_of(node)).purity == Purity::Effect;
    default:
      return writes_global(node);
  }
}

bool prints(const Node& node) {
  return node.op == Op::Print || node.op == Op::PrintHistogram ||
         ir::is_intrinsic(node, Intrinsic::Warn);
}

bool is_removable(const Node& tree) {
  return !ir::any_of(tree, [](const Node& node) { return has_effect(node) || may_fail(node); });
}

bool writes_global(const Node& node) {
  return node.op == Op::Store || node.op == Op::Increase || node.op == Op::Sample ||
         node.op == Op::Delete;
}

std::optional<uint32_t> global_of(const Node& node, const ir::Program& program) {
  switch (node.op) {
    case Op::Foreach:
      return program.foreach_loops[node.index].global;
    case Op::Load:
    case Op::Has:
    case Op::Extract:
    case Op::Bucket:
    case Op::PrintHistogram:
    case Op::FormatHistogram:
      return node.index;
    default:
      return writes_global(node) ? std::optional(node.index) : std::nullopt;
  }
}

std::vector<uint32_t> assigned_locals(const Node& tree, const ir::Program& program) {
  std::vector<uint32_t> locals;
  ir::for_each(tree, [&](const Node& node) {
    if (node.op == Op::SetLocal || (node.op == Op::Try && node.index != ir::kNone)) {
      locals.push_back(node.index);
    } else if (node.op == Op::Foreach) {
      const ir::ForeachLoop& loop = program.foreach_loops[node.index];
      locals.insert(locals.end(), loop.key_locals.begin(), loop.key_locals.end());
      if (loop.value_local != ir::kNone) locals.push_back(loop.value_local);
    }
  });
  return locals;
}

}  // namespace boardtap::compile
