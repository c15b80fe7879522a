// Where a handler finds a program's registers when a stub has entered the kernel.
#pragma once

#include <cstdint>

#include "compile/ir/ir.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

// Beside r0 to r15 and the cpsr: the run-time address of the site, at its entry and its return.
inline constexpr uint32_t kSiteRegister = 17;

// The argument by which the trigger's function has the kernel's copy of the registers.
uint32_t trigger_argument(arch::Cpu cpu);

// Of a stub in AArch64 code, or of its trigger.
uint32_t selector_register(const wire::Site& site);

// Register `number`, as it was at the trigger.
ir::Node register_at_trigger(arch::Cpu cpu, uint32_t number, uint32_t size);

// Turns the registers that a stub's handler reads into reads from there. Its calls must be inlined.
void read_through_trigger(ir::Handler& handler, arch::Cpu cpu);

}  // namespace boardtap::compile
