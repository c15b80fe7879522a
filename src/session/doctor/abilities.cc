#include "session/doctor/abilities.h"

#include <algorithm>
#include <utility>

#include "base/parse.h"

namespace boardtap::session {
namespace {

namespace remedy = wire::remedy;

struct Ability {
  std::string_view name;
  const char* purpose;
  const wire::Remedy& remedy;
  std::string_view shown_by;  // Lines that all hold in a configuration with it. Empty if none tell.
  bool is_essential = false;
};

constexpr wire::Remedy kNoLockdown{"CONFIG_LOCK_DOWN_KERNEL_FORCE_NONE=y"};

constexpr Ability kAbilities[] = {
    {"arm", "probes of any kind", remedy::kArm, "", true},
    {"root", "probes of any kind", remedy::kRoot, "", true},
    {"sysfs", "the kernel's build id, and tracefs", remedy::kSys, "CONFIG_SYSFS=y", true},
    {"no-lockdown", "probes of any kind", remedy::kLockdown,
     "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY=n", true},
    {"no-container", "target(), -c and -x", remedy::kContainer, ""},
    {"kallsyms", "finding functions by name", remedy::kKallsyms, "CONFIG_KALLSYMS=y", true},
    {"addresses", "symname(), variables of the kernel, modules", remedy::kAddresses, ""},
    {"kprobes", "kernel.function, and every other kernel probe", remedy::kKprobes,
     "CONFIG_KPROBE_EVENTS=y", true},
    {"return-probes", ".return", remedy::kKprobes, "CONFIG_KPROBE_EVENTS=y CONFIG_KRETPROBES=y"},
    {"tracepoints", "kernel.trace, record", remedy::kTracepoints, "CONFIG_EVENT_TRACING=y"},
    {"syscall-events", "record -e files", remedy::kSyscalls, "CONFIG_FTRACE_SYSCALLS=y"},
    {"uprobes", "probes in 64-bit programs", remedy::kUprobes, "CONFIG_UPROBE_EVENTS=y"},
    {"bpf", "cheap probes that can read any memory", remedy::kBpf,
     "CONFIG_BPF_SYSCALL=y CONFIG_PERF_EVENTS=y"},
    {"newer-bpf", "longer handlers in the kernel, and cheaper tracepoints", remedy::kNewerBpf, ""},
    {"bpf-jit", "cheaper probes still", remedy::kJit, "CONFIG_BPF_JIT=y"},
    {"function-tracer", "record --function and --graph", remedy::kFunctionTracer,
     "CONFIG_FUNCTION_GRAPH_TRACER=y CONFIG_DYNAMIC_FTRACE=y"},
    {"sampling", "profile, timer.profile", remedy::kPerf, remedy::kPerf.options},
    {"pmu", "profiles of cycles and cache misses", remedy::kPmu, "CONFIG_HW_PERF_EVENTS=y"},
    {"vmlinux", "probes on the kernel that -r names", remedy::kVmlinux, "", true},
    {"debug-info", "$variables, lines, inlined functions", remedy::kDebugInfo,
     "CONFIG_DEBUG_INFO=y CONFIG_DEBUG_INFO_REDUCED=n CONFIG_DEBUG_INFO_SPLIT=n"},
    {"config", "conditionals on CONFIG_ options", remedy::kConfig, ""},
};

// The names that kernels before Linux 4.11 have for two options.
std::string older_name(const std::string& option) {
  return option.ends_with("PROBE_EVENTS") ? option.substr(0, option.size() - 1) : option;
}

std::vector<std::string> lines_in(std::string_view options) {
  return options.empty() ? std::vector<std::string>() : split(options, ' ');
}

}  // namespace

Findings::Findings(std::optional<KernelConfig> config) : config_(std::move(config)) {
  for (const Ability& ability : kAbilities) {
    all_.push_back({std::string(ability.name), ability.purpose, ability.is_essential});
  }
}

Finding& Findings::find(std::string_view name) {
  return *std::ranges::find(all_, name, &Finding::name);
}

bool Findings::holds(std::string_view line) const {
  if (!config_) return false;
  const std::string option(line.substr(0, line.find('=')));
  // It only serves to turn CONFIG_DEBUG_INFO on, as any other version of DWARF does.
  if (option.ends_with("_TOOLCHAIN_DEFAULT")) return holds("CONFIG_DEBUG_INFO=y");
  const bool is_on = config_->value(option) == "y" || config_->value(older_name(option)) == "y";
  return is_on == line.ends_with("=y");
}

void Findings::judge(std::string_view name, bool works, const std::string& detail,
                     const wire::Remedy* remedy) {
  Finding& finding = find(name);
  finding.state = works ? Finding::State::Works : Finding::State::Missing;
  finding.detail = detail;
  if (works) return;
  if (remedy == nullptr) remedy = &std::ranges::find(kAbilities, name, &Ability::name)->remedy;
  finding.action = remedy->action;
  for (std::string& line : lines_in(remedy->options)) {
    if (holds(line)) continue;
    if (line.ends_with("=n")) line = "# " + line.substr(0, line.size() - 2) + " is not set";
    finding.config.push_back(std::move(line));
  }
}

void Findings::leave_unknown(std::string_view name, const std::string& why) {
  find(name).detail = why;
}

void Findings::judge_by_config() {
  for (const Ability& ability : kAbilities) {
    if (ability.shown_by.empty()) continue;
    const bool works = std::ranges::all_of(lines_in(ability.shown_by),
                                           [&](const std::string& line) { return holds(line); });
    const wire::Remedy by_config{ability.remedy.options.empty() ? ability.shown_by
                                                                : ability.remedy.options};
    judge(ability.name, works, "", ability.name == "no-lockdown" ? &kNoLockdown : &by_config);
  }
  std::erase_if(all_, [](const Finding& finding) {
    return finding.state == Finding::State::Unknown && finding.detail.empty();
  });
}

}  // namespace boardtap::session
