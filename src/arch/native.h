// The CPU that this code is compiled for. Only the agent has a use for it.
#pragma once

#include "arch/cpu.h"

namespace boardtap::arch {

#if defined(__arm__)
inline constexpr Cpu kNativeCpu = Cpu::Arm;
#elif defined(__aarch64__)
inline constexpr Cpu kNativeCpu = Cpu::Arm64;
#else
inline constexpr Cpu kNativeCpu = Cpu::Other;
#endif

}  // namespace boardtap::arch
