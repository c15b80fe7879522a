// How the CPUs' sets of system calls differ.
#pragma once

#include <optional>
#include <string_view>

#include "arch/cpu.h"

namespace boardtap::arch {

// The call that programs make instead of `call`, if the CPU's own ABI leaves that one out.
std::optional<std::string_view> replacement_system_call(Cpu cpu, std::string_view call);

}  // namespace boardtap::arch
