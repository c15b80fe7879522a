// The CPU that this code is compiled for. Only the agent has a use for it.
#pragma once

#include <ucontext.h>

// A descriptor that leaves out a field does not compile.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wmissing-field-initializers"
#if defined(__arm__)
#include "arch/arm/tracee.h"
#define BOARDTAP_NATIVE arm
#define BOARDTAP_COMPAT arm
#elif defined(__aarch64__) || defined(__x86_64__)
// The workstation's agent probes nothing. It borrows this descriptor, as traits() does.
#include "arch/arm/tracee.h"
#include "arch/arm64/tracee.h"
#define BOARDTAP_NATIVE arm64
#define BOARDTAP_COMPAT arm
#else
#error "add this CPU's descriptors here, and its registers to crash_place()"
#endif
#pragma GCC diagnostic pop

namespace boardtap::arch {

inline constexpr const Architecture& kNative = BOARDTAP_NATIVE::kCpu;
// That of kNative.compat, or kNative again if it has none.
inline constexpr const Architecture& kNativeCompat = BOARDTAP_COMPAT::kCpu;

struct CrashPlace {
  uintptr_t pc = 0;
  uintptr_t lr = 0;
};

inline CrashPlace crash_place(const mcontext_t& registers) {
#if defined(__arm__)
  return {registers.arm_pc, registers.arm_lr};
#elif defined(__aarch64__)
  return {registers.pc, registers.regs[30]};
#elif defined(__x86_64__)
  return {static_cast<uintptr_t>(registers.gregs[REG_RIP])};
#endif
}

// Where there are no compat programs this is a constant, so the agent has no code for a second CPU.
constexpr const Tracee& tracee(bool is_compat) {
  return is_compat ? BOARDTAP_COMPAT::kTracee : BOARDTAP_NATIVE::kTracee;
}

}  // namespace boardtap::arch
