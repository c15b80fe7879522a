#include "session/doctor/doctor.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>
#include <utility>

#include "arch/host/cpu.h"
#include "base/file.h"
#include "base/parse.h"
#include "session/board/kernel_image.h"
#include "session/board/resources.h"
#include "session/doctor/abilities.h"
#include "symbols/elf/image_kind.h"
#include "wire/protocol/features.h"
#include "wire/protocol/remedies.h"

namespace boardtap::session {
namespace {

namespace remedy = wire::remedy;

constexpr uint64_t kMaxTestTime = 30 * kSecond;

constexpr const char* kTestScript = R"(
    global entries, returns
    probe kprobe.function("vfs_read") { entries++ }
    probe kprobe.function("vfs_read").return { returns++ }
    probe end { printf("%d %d\n", entries, returns) })";

std::string with_notes(const Failure& failure, size_t most) {
  std::string text = failure.what();
  for (size_t i = 0; i < std::min(most, failure.notes().size()); i++) {
    text += "; " + failure.notes()[i];
  }
  return text;
}

// The text of a file that is itself a configuration, such as a copy of /proc/config.gz.
std::optional<std::string> read_as_config(const std::string& path) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return std::nullopt;
  const Result<std::string> bytes = read_file(path, kMaxConfigSize);
  if (!bytes) return std::nullopt;
  std::string text = gunzip(*bytes).value_or(*bytes);
  const bool is_config =
      text.find('\0') == std::string::npos && text.find("CONFIG_") != std::string::npos;
  return is_config ? std::optional(std::move(text)) : std::nullopt;
}

Diagnosis diagnose_files(const BoardOptions& options) {
  std::optional<std::string> text = read_as_config(options.kernel);
  std::optional<symbols::Kernel> kernel;
  std::string no_vmlinux = "only a configuration was given";
  if (!text) {
    text = read_config_near(options.kernel, options.sysroot);
    try {
      kernel.emplace(symbols::KernelSources{.vmlinux = options.kernel, .sysroot = options.sysroot});
    } catch (const Failure& failure) {
      if (!text) throw;
      no_vmlinux = failure.what();
    }
  }
  if (!text) text = config_inside(kernel->given_vmlinux());
  if (!text) {
    throw Failure(fmt::format("there is no configuration to go with '{}'", options.kernel),
                  {"give -r the build tree or its .config, or name a board with -t"});
  }
  const KernelConfig config(*text);
  Findings findings(config);
  Diagnosis diagnosis;
  for (const arch::Architecture* cpu : arch::architectures()) {
    if (config.value(arch::host_traits(*cpu).config_option) == "y") diagnosis.machine = cpu->name;
  }
  const wire::Remedy little_endian{"", "use a little-endian kernel for arm or arm64"};
  findings.judge("arm", !diagnosis.machine.empty() && config.value("CONFIG_CPU_BIG_ENDIAN").empty(),
                 diagnosis.machine, &little_endian);
  if (kernel) {
    diagnosis.release = kernel->identity().release;
    diagnosis.build_id = kernel->identity().build_id;
    findings.judge("vmlinux", true,
                   kernel->given_vmlinux() + ", which -t would compare with a board");
  } else {
    findings.leave_unknown("vmlinux", no_vmlinux);
  }
  findings.judge_by_config();
  if (kernel && config.value("CONFIG_DEBUG_INFO") == "y" && !kernel->debug_info_at_hand()) {
    const wire::Remedy unstripped{"", symbols::kWhereVmlinuxIs};
    findings.judge("debug-info", false, "the vmlinux has been stripped", &unstripped);
  }
  diagnosis.findings = std::move(findings).take();
  return diagnosis;
}

BoardOptions without_kernel(BoardOptions options) {
  options.kernel.clear();
  return options;
}

class Examination {
 public:
  Examination(const BoardOptions& options, Console& console)
      : options_(options),
        board_(without_kernel(options), true, console),
        agent_(board_.agent()),
        facts_(agent_.facts(false)),
        config_(read_config()),
        findings_(std::optional<KernelConfig>(config_)) {}

  Diagnosis run() && {
    findings_.judge("arm", facts_.cpu != arch::Cpu::Other, facts_.machine);
    if (facts_.cpu != arch::Cpu::Other) {
      findings_.judge("root", facts_.uid == 0, fmt::format("uid {}", facts_.uid));
      findings_.judge("config", config_.has_value());
      if (facts_.uid == 0) try_board();
      try_debug_files();
      if (can_probe_) try_probes();
    }
    return {board_.target(), facts_.machine, facts_.release, facts_.build_id,
            std::move(findings_).take()};
  }

 private:
  // That of -r comes last, since it may be another kernel's.
  std::optional<std::string> read_config() {
    if (facts_.cpu == arch::Cpu::Other) return std::nullopt;
    if (auto text = board_.read_config(); text || options_.kernel.empty()) return text;
    if (auto text = read_as_config(options_.kernel)) return text;
    return read_config_near(options_.kernel, options_.sysroot);
  }

  std::string setting(const std::string& path) {
    return split(agent_.read_file(path).value_or("") + "\n", '\n').front();
  }

  void try_board() {
    probed_ = agent_.feature_probes(true);
    facts_ = agent_.facts(true);
    const bool has_sysfs = agent_.read_file("/sys/devices/system/cpu/possible").has_value();
    findings_.judge("sysfs", has_sysfs);
    const size_t mode = probed_.lockdown.find('[') + 1;
    findings_.judge("no-lockdown", !probed_.is_locked_down(),
                    mode == 0 ? ""
                              : "lockdown is " + probed_.lockdown.substr(
                                                     mode, probed_.lockdown.find(']') - mode));
    findings_.judge("no-container", !probed_.is_in_container);
    const bool has_proc = agent_.read_file("/proc/version").has_value();
    findings_.judge("kallsyms", probed_.has_kallsyms, "", has_proc ? nullptr : &remedy::kProc);
    if (probed_.has_kallsyms) {
      findings_.judge("addresses", probed_.shows_addresses,
                      "kptr_restrict is " + setting("/proc/sys/kernel/kptr_restrict"));
    }
    if (probed_.is_locked_down() || !has_sysfs) return;
    try_tracefs();
    try_bpf();
    findings_.judge("sampling", probed_.samples_clock);
    const char* lack = probed_.counts_cycles ? "it counts, but never interrupts"
                                             : "the kernel has found none; profiles use its clock";
    findings_.judge("pmu", probed_.samples_cycles, probed_.samples_cycles ? "" : lack);
  }

  void try_tracefs() {
    const std::string events = agent_.read_tracefs("available_events").value_or("");
    findings_.judge("tracepoints", !events.empty(),
                    fmt::format("{} events", std::ranges::count(events, '\n')));
    findings_.judge("syscall-events", events.find("syscalls:sys_enter_") != std::string::npos);
    findings_.judge("uprobes", agent_.read_tracefs("uprobe_profile").has_value());
    const bool has_tracer = agent_.read_tracefs("set_graph_function").has_value();
    const bool is_off = has_tracer && setting("/proc/sys/kernel/ftrace_enabled") == "0";
    findings_.judge("function-tracer", has_tracer && !is_off, is_off ? "it is turned off" : "",
                    is_off ? &remedy::kFunctionTracerOn : nullptr);
    can_probe_ = facts_.features.kprobe_events;
    if (can_probe_) return;
    findings_.judge("kprobes", false);
    findings_.judge("return-probes", false);
  }

  void try_bpf() {
    findings_.judge("bpf", facts_.features.bpf);
    if (!facts_.features.bpf) {
      for (const char* name : {"newer-bpf", "bpf-jit"}) findings_.leave_unknown(name, "needs bpf");
      return;
    }
    std::vector<std::string> lacking;
    for (const auto& [name, feature] : wire::kOptionalFeatures) {
      if (!(facts_.features.*feature)) lacking.emplace_back(name);
    }
    findings_.judge("newer-bpf", lacking.empty(),
                    lacking.empty() ? "" : fmt::format("it lacks {}", fmt::join(lacking, ", ")));
    // Before Linux 4.18, the switch may be for socket filters, or for a JIT that is unsound.
    const arch::Architecture& cpu = arch::traits(facts_.cpu);
    const bool is_usable = !cpu.kernel.has_unsound_early_jit || facts_.features.map_arguments;
    findings_.judge("bpf-jit", is_usable && !setting("/proc/sys/net/core/bpf_jit_enable").empty(),
                    is_usable ? "" : fmt::format("on {} it needs Linux 4.18", cpu.title));
  }

  void try_debug_files() {
    try {
      if (!options_.kernel.empty() && !read_as_config(options_.kernel)) {
        const auto read = [this](const std::string& path) { return agent_.read_file(path); };
        given_.emplace(symbols::KernelSources{.board = facts_,
                                              .vmlinux = options_.kernel,
                                              .sysroot = options_.sysroot,
                                              .read_board_file = read,
                                              .queries = &agent_});
        findings_.judge("vmlinux", true, given_->given_vmlinux());
      } else {
        findings_.leave_unknown("vmlinux", "none was given");
      }
    } catch (const LinkFailure&) {
      throw;
    } catch (const Failure& failure) {
      return findings_.judge("vmlinux", false, with_notes(failure, 2));
    }
    if (kernel().debug_info_at_hand()) return findings_.judge("debug-info", true);
    if (!given_ && board_.supplies_kernel_files()) {
      return findings_.judge("debug-info", true, "it is fetched when a script needs it");
    }
    const wire::Remedy remedy{remedy::kDebugInfo.options, remedy::kVmlinux.action};
    findings_.judge("debug-info", false,
                    probed_.has_btf ? "the board's BTF gives arguments and types" : "", &remedy);
  }

  symbols::Kernel& kernel() { return given_ ? *given_ : board_.kernel(); }

  // How often a probe on a function, and one on its return, fired.
  std::array<int64_t, 2> count_hits() {
    compile::Request request{.script = {"", kTestScript}};
    request.library = compile::read_libraries({}, find_resources().library);
    lang::Warnings unwanted;
    const compile::Compiled compiled =
        compile::compile(request, board_.for_compiler(), kernel(), unwanted);
    agent_.start(compiled.plan, {"read line </proc/version", 0, kMaxTestTime});
    std::stringstream output;
    std::optional<Failure> failure;
    for (wire::ToHost message; !std::holds_alternative<wire::Done>(message = agent_.next());) {
      if (const auto* text = std::get_if<wire::Output>(&message)) output << text->bytes;
      const auto* notice = std::get_if<wire::Notice>(&message);
      if (notice != nullptr && notice->severity == wire::Severity::Error && !failure) {
        failure.emplace(Error{notice->message, notice->advice});
      }
    }
    if (client::interrupts() > 0) throw Interrupted{};
    if (failure) throw Failure(*failure);
    std::array<int64_t, 2> hits{};
    output >> hits[0] >> hits[1];
    return hits;
  }

  // An agent has one run, so this comes last.
  void try_probes() {
    if (probed_.is_in_container) {
      return findings_.judge("kprobes", true, "not tested, since -c cannot be used in a container");
    }
    try {
      const auto [entries, returns] = count_hits();
      const auto verdict = [](int64_t hits) { return hits > 0 ? "one fired" : "one never fired"; };
      findings_.judge("kprobes", entries > 0, verdict(entries), &remedy::kKprobesOn);
      findings_.judge("return-probes", returns > 0, verdict(returns), &remedy::kKprobesOn);
    } catch (const LinkFailure&) {
      throw;
    } catch (const Failure& failure) {
      const std::string advice = fmt::format("{}", fmt::join(failure.notes(), "; "));
      const wire::Remedy remedy{"", advice};
      findings_.judge("kprobes", false, failure.what(), &remedy);
    }
  }

  const BoardOptions& options_;
  Board board_;
  Agent& agent_;
  wire::Facts facts_;
  std::optional<std::string> config_;
  Findings findings_;
  wire::FeatureProbes probed_;
  std::optional<symbols::Kernel> given_;
  bool can_probe_ = false;
};

}  // namespace

Diagnosis diagnose(const BoardOptions& options, Console& console) {
  if (!options.kernel.empty() && !options.target) return diagnose_files(options);
  catch_interrupts();
  return Examination(options, console).run();
}

}  // namespace boardtap::session
