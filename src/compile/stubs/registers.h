// Where a handler finds a program's registers when a stub has entered the kernel.
#pragma once

#include <cstdint>
#include <utility>

#include "arch/host/code.h"
#include "compile/ir/build.h"

namespace boardtap::compile {

// Beside r0 to r15 and the cpsr: the run-time address of the site, at its entry and its return.
inline constexpr uint32_t kSiteRegister = 17;

inline Node read_certain(Node base, size_t offset, uint32_t size, bool user) {
  Node node =
      ir::make(Op::ReadNumber, Type::Long,
               ir::binary(Op::Add, std::move(base), ir::number(static_cast<int64_t>(offset))));
  node.number = size;
  node.user = user;
  node.is_certain = true;  // The kernel or the stub has just written it.
  return node;
}

// Register `number`, as it was at the trigger.
inline Node register_at_trigger(arch::Cpu cpu, uint32_t number, uint32_t size) {
  const uint32_t argument = arch::code_traits(cpu).stub_trigger_argument;
  return read_certain(ir::indexed(Op::Register, Type::Long, argument),
                      size_t{number} * arch::traits(cpu).word_size, size, false);
}

}  // namespace boardtap::compile
