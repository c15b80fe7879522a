#include "report/catalog.h"

namespace boardtap::report {
namespace {

constexpr Summary kSummaries[] = {
    {"info", "The board, the start and end times, and event counts", write_info},
    {"state", "Threads, mappings, open files and more, at the start", write_state},
    {"cpu", "CPU time for each process", write_cpu_time},
    {"wakeups", "How long woken threads waited for a CPU", write_wakeups},
    {"interrupts", "Counts and times of interrupt handlers", write_interrupts},
    {"syscalls", "Counts, errors and times of system calls", write_system_calls},
    {"profile", "The profile, if the recording has samples", write_profile},
};

constexpr ExportFormat kFormats[] = {
    {"ctf", "An LTTng-style trace, for Trace Compass and babeltrace2", ".ctf", is_ctf_entry,
     write_ctf},
    {"perfetto", "For the Perfetto UI and its trace processor", ".pftrace", nullptr, write_perfetto,
     ExportFormat::kEvents | ExportFormat::kSamples},
    {"trace-dat", "For KernelShark and trace-cmd", ".dat", nullptr, write_trace_dat},
    {"callgrind", "Samples, for KCachegrind", ".callgrind", nullptr, write_callgrind,
     ExportFormat::kSamples, true},
    {"pprof", "Samples, for pprof", ".pb.gz", nullptr, write_pprof, ExportFormat::kSamples},
    {"folded", "Folded stacks, for flamegraph.pl and speedscope", ".folded", nullptr, write_folded,
     ExportFormat::kSamples, true},
};

}  // namespace

std::span<const Summary> summaries() { return kSummaries; }
std::span<const ExportFormat> export_formats() { return kFormats; }

}  // namespace boardtap::report
