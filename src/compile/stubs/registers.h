// Where a handler finds a program's registers when a stub has entered the kernel.
#pragma once

#include <cstdint>

#include "arch/host/code.h"
#include "compile/ir/build.h"

namespace boardtap::compile {

// Register `number`, as it was at the trigger.
inline Node register_at_trigger(arch::Cpu cpu, uint32_t number, uint32_t size) {
  const uint32_t argument = arch::code_traits(cpu).stub_trigger_argument;
  return ir::read_certain(ir::register_word(argument), number * arch::traits(cpu).word_size, size,
                          false);
}

}  // namespace boardtap::compile
