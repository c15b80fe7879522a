#include "compile/ir/effects.h"

#include "compile/ir/build.h"

namespace boardtap::compile {

using wire::Purity;

bool reads_probe(const Node& node) {
  return node.is(Op::Register, Op::Frame, Op::CurrentTask, Op::KernelAddress, Op::Field,
                 Op::FieldText, Op::ReadNumber, Op::ReadString);
}

bool agent_can_read(const Node& node) {
  return node.is(Op::CurrentTask, Op::KernelAddress) ||
         (node.is(Op::ReadNumber, Op::ReadString) && !node.user);
}

bool may_fail(const Node& node) {
  if (node.is(Op::Divide, Op::Modulo)) {
    return node.args[1].op != Op::Number || node.args[1].number == 0;
  }
  // An array can be full.
  if (node.is(Op::Store, Op::Increase, Op::Sample)) return node.args.size() > 1;
  return ir::has_purity(node, Purity::State) ||
         node.is(Intrinsic::Error, Op::Call, Op::Extract, Op::Bucket, Op::PrintHistogram,
                 Op::FormatHistogram, Op::ReadNumber, Op::ReadString, Op::Captured);
}

bool has_effect(const Node& node) {
  return ir::has_purity(node, Purity::Effect) || writes_global(node) ||
         node.is(Op::SetLocal, Op::Match, Op::Leave, Op::Loop, Op::Foreach, Op::Step, Op::Call,
                 Op::Print, Op::PrintHistogram, Op::Capture, Op::Keep);
}

bool prints(const Node& tree, const ir::Program& program) {
  return reaches(tree, program, Op::Print, Op::PrintHistogram, Intrinsic::Warn);
}

bool is_removable(const Node& tree) {
  return !ir::any_of(tree, [](const Node& node) { return has_effect(node) || may_fail(node); });
}

bool writes_global(const Node& node) {
  return node.is(Op::Store, Op::Increase, Op::Sample, Op::Delete);
}

std::optional<uint32_t> global_of(const Node& node, const ir::Program& program) {
  if (node.op == Op::Foreach) return program.foreach_loops[node.index].global;
  const bool reads =
      node.is(Op::Load, Op::Has, Op::Extract, Op::Bucket, Op::PrintHistogram, Op::FormatHistogram);
  return reads || writes_global(node) ? std::optional(node.index) : std::nullopt;
}

std::vector<uint32_t> assigned_locals(const Node& tree, const ir::Program& program) {
  std::vector<uint32_t> locals;
  ir::for_each(tree, [&](const Node& node) {
    if (node.op == Op::SetLocal || (node.op == Op::Try && node.index != ir::kNone)) {
      locals.push_back(node.index);
    } else if (node.op == Op::Foreach) {
      const ir::ForeachLoop& loop = program.foreach_loops[node.index];
      locals.insert(locals.end(), loop.key_registers.begin(), loop.key_registers.end());
      if (loop.value_register != ir::kNone) locals.push_back(loop.value_register);
    }
  });
  return locals;
}

}  // namespace boardtap::compile
