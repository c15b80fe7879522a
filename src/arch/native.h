// The CPU that this code is compiled for. Only the agent has a use for it.
#pragma once

#if defined(__arm__)
#include "arch/arm/cpu.h"
#define BOARDTAP_NATIVE arm
#define BOARDTAP_COMPAT arm
#else
// The workstation's agent probes nothing. It borrows this descriptor, as traits() does.
#include "arch/arm/cpu.h"
#include "arch/arm64/cpu.h"
#define BOARDTAP_NATIVE arm64
#define BOARDTAP_COMPAT arm
#endif

namespace boardtap::arch {

inline constexpr const Architecture& kNative = BOARDTAP_NATIVE::kCpu;
// That of kNative.compat, or kNative again if it has none.
inline constexpr const Architecture& kNativeCompat = BOARDTAP_COMPAT::kCpu;

}  // namespace boardtap::arch
