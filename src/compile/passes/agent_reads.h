// The reads that the agent makes itself, in begin, end, error and timer handlers.
#pragma once

#include "compile/ir/build.h"

namespace boardtap::compile {

inline bool agent_can_read(const ir::Node& node) {
  using ir::Op;
  return node.op == Op::CurrentTask || node.op == Op::KernelAddress ||
         ((node.op == Op::ReadNumber || node.op == Op::ReadString) && !node.user);
}

// The same read as a call of an intrinsic.
inline ir::Node read_by_agent(const ir::Node& read) {
  using wire::Intrinsic;
  ir::Node call = ir::intrinsic(Intrinsic::CurrentTask);
  if (read.op == ir::Op::KernelAddress) {
    call = ir::intrinsic(Intrinsic::Anchor, ir::string(read.text));
  } else if (read.op == ir::Op::ReadNumber) {
    call = ir::intrinsic(Intrinsic::KernelNumber, read.args[0], ir::number(read.number),
                         ir::number(read.is_signed ? 1 : 0));
  } else if (read.op == ir::Op::ReadString) {
    call = ir::intrinsic(Intrinsic::KernelString, read.args[0], read.args[1]);
  }
  call.place = read.place;
  if (read.op != ir::Op::KernelAddress) return call;
  return ir::binary(ir::Op::Add, std::move(call), ir::number(read.number));
}

}  // namespace boardtap::compile
