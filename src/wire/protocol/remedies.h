// What mends each thing that a board can lack. `boardtap doctor` and the errors all quote this.
#pragma once

#include <string>
#include <string_view>

namespace boardtap::wire {

struct Remedy {
  std::string_view options;  // Lines of a kernel's .config, with spaces between them.
  std::string_view action;   // Or something to do.
};

namespace remedy {

inline constexpr Remedy kArm{"",
                             "name an ARM board with -t, such as -t root@board or -t qemu:armv7"};
inline constexpr Remedy kRoot{"",
                              "log in as root, or as a user whom sudo lets run sh; where there is "
                              "no terminal, sudo's password comes from BOARDTAP_PASSWORD"};
inline constexpr Remedy kContainer{
    "", "reach the board outside the container, or start it with --pid=host"};
inline constexpr Remedy kProc{"", "on the board: mount -t proc proc /proc"};
inline constexpr Remedy kSys{"", "on the board: mount -t sysfs sysfs /sys"};
inline constexpr Remedy kLockdown{
    "",
    "lockdown lasts until a reboot: boot with lockdown=integrity or none, and a kernel without "
    "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY"};
inline constexpr Remedy kAddresses{"", "on the board, as root: sysctl kernel.kptr_restrict=1"};
inline constexpr Remedy kKallsyms{"CONFIG_KALLSYMS=y"};
inline constexpr Remedy kTracepoints{"CONFIG_FTRACE=y CONFIG_ENABLE_DEFAULT_TRACERS=y"};
inline constexpr Remedy kKprobes{
    "CONFIG_MODULES=y CONFIG_KPROBES=y CONFIG_FTRACE=y CONFIG_KPROBE_EVENTS=y"};
inline constexpr Remedy kKprobesOn{"", "on the board: echo 1 >/sys/kernel/debug/kprobes/enabled"};
inline constexpr Remedy kSyscalls{"CONFIG_FTRACE=y CONFIG_FTRACE_SYSCALLS=y"};
inline constexpr Remedy kUprobes{"CONFIG_PERF_EVENTS=y CONFIG_FTRACE=y CONFIG_UPROBE_EVENTS=y"};
inline constexpr Remedy kBpf{"CONFIG_BPF_SYSCALL=y CONFIG_PERF_EVENTS=y"};
inline constexpr Remedy kNewerBpf{"", "use Linux 5.5 or later"};
inline constexpr Remedy kJit{"CONFIG_NET=y CONFIG_MODULES=y CONFIG_BPF_JIT=y"};
inline constexpr Remedy kFunctionTracer{
    "CONFIG_FTRACE=y CONFIG_FUNCTION_TRACER=y CONFIG_FUNCTION_GRAPH_TRACER=y "
    "CONFIG_DYNAMIC_FTRACE=y"};
inline constexpr Remedy kFunctionTracerOn{"", "on the board: sysctl kernel.ftrace_enabled=1"};
inline constexpr Remedy kPerf{"CONFIG_PERF_EVENTS=y CONFIG_HIGH_RES_TIMERS=y"};
inline constexpr Remedy kPmu{"CONFIG_PERF_EVENTS=y CONFIG_ARM_PMU=y CONFIG_HW_PERF_EVENTS=y",
                             "give the device tree a pmu node with the right interrupts"};
inline constexpr Remedy kDebugInfo{
    "CONFIG_DEBUG_KERNEL=y CONFIG_DEBUG_INFO=y CONFIG_DEBUG_INFO_DWARF_TOOLCHAIN_DEFAULT=y "
    "CONFIG_DEBUG_INFO_REDUCED=n CONFIG_DEBUG_INFO_SPLIT=n"};
inline constexpr Remedy kVmlinux{"", "give -r the vmlinux from the same build"};
inline constexpr Remedy kConfig{"CONFIG_IKCONFIG=y CONFIG_IKCONFIG_PROC=y"};

}  // namespace remedy

inline std::string advice(const Remedy& remedy) {
  std::string text;
  if (!remedy.options.empty()) text.append("build the kernel with ").append(remedy.options);
  if (!text.empty() && !remedy.action.empty()) text += ", and ";
  return text.append(remedy.action);
}

}  // namespace boardtap::wire
