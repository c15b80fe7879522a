// The CPU that this code is compiled for. Only the agent has a use for it.
#pragma once

#if defined(__arm__)
#include "arch/arm/cpu.h"
#define BOARDTAP_NATIVE arm
#else
// The workstation's agent probes nothing. It borrows this descriptor, as traits() does.
#include "arch/arm64/cpu.h"
#define BOARDTAP_NATIVE arm64
#endif

namespace boardtap::arch {

inline constexpr const Architecture& kNative = BOARDTAP_NATIVE::kCpu;

}  // namespace boardtap::arch
