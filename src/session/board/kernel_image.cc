#include "session/board/kernel_image.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "symbols/elf/elf_image.h"

namespace boardtap::session {
namespace {

bool has_any(symbols::Kernel& kernel, std::initializer_list<std::string_view> names) {
  return kernel.has_symbols() && std::ranges::any_of(names, [&](std::string_view name) {
           return kernel.symbols().find(name) != nullptr;
         });
}

}  // namespace

std::optional<std::string> config_inside(const std::string& vmlinux) {
  constexpr std::string_view kStart = "IKCFG_ST";
  const symbols::ElfImage file(vmlinux);
  const std::string_view data = file.section(".rodata");
  const size_t start = data.find(std::string(kStart) + "\x1f\x8b");
  if (start == std::string_view::npos) return std::nullopt;
  const std::string_view rest = data.substr(start + kStart.size());
  return gunzip(rest.substr(0, rest.find("IKCFG_ED")));
}

wire::Features features_in(symbols::Kernel& kernel, const KernelConfig* config) {
  wire::Features features;
  features.kprobe_events = has_any(kernel, {"kprobe_events_ops", "kprobe_dispatcher"});
  features.uprobe_events = has_any(kernel, {"uprobe_events_ops", "uprobe_dispatcher"});
  features.return_offsets =
      has_any(kernel, {"kprobe_on_func_entry", "function_offset_within_entry"});
  features.bpf = (config == nullptr || config->value("CONFIG_BPF_EVENTS") == "y") &&
                 has_any(kernel, {"trace_call_bpf"}) && has_any(kernel, {"bpf_perf_event_output"});
  if (!features.bpf) return features;
  features.user_reads = true;  // That depends on the core, so the board checks it.
  features.event_programs = has_any(kernel, {"bpf_overflow_handler", "pe_prog_is_valid_access"});
  features.map_arguments = has_any(kernel, {"bpf_get_stack"});  // Both came in Linux 4.18.
  features.raw_tracepoints = has_any(kernel, {"bpf_probe_register"});
  features.map_values = has_any(kernel, {"array_map_direct_value_addr"});
  features.bounded_loops = has_any(kernel, {"bpf_send_signal"});  // Both came in Linux 5.3.
  features.read_helpers = has_any(kernel, {"bpf_probe_read_kernel"});
  // It matters from Linux 6.0, where the program of a uprobe can be preempted.
  features.atomic_bits = arch::traits(kernel.identity().cpu).kernel.bpf_has_atomic_bits &&
                         has_any(kernel, {"bpf_prog_array_free_sleepable"});
  return features;
}

}  // namespace boardtap::session
