#include "agent/sources/bpf/losses.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "agent/kernel/own_processes.h"

namespace boardtap::agent {

Result<wire::Counters> Losses::counters() const {
  std::string scratch;
  for (uint32_t level = 0; level < plan_.kernel.levels; level++) {
    const Result<std::string> values = maps_[wire::kScratchMap].get(level);
    BOARDTAP_TRY(values);
    scratch += *values;
  }
  const size_t stride = cpu_share(plan_.kernel, wire::kScratchMap);
  wire::Counters total{};
  for (size_t at = 0; at + stride <= scratch.size(); at += stride) {
    wire::Counters cpu;
    std::memcpy(&cpu, scratch.data() + at, sizeof cpu);
    total.runs += cpu.runs;
    total.dropped += cpu.dropped;
    total.unbuffered += cpu.unbuffered;
    total.sent += cpu.sent;
    total.oversized += cpu.oversized;
    total.suppressed += cpu.suppressed;
    total.idle += cpu.idle;
    total.own += cpu.own;
    total.too_deep += cpu.too_deep;
  }
  return total;
}

// The kernel skips a program, uncounted, while another is running on its CPU. That shows as more
// hits than runs. Probes fire while the two are read, so runs are read first here and last in
// report(): the difference can then be too small, but never too large.
Status Losses::start() {
  const auto before = counters();
  BOARDTAP_TRY(before);
  runs_before_ = before->runs;
  return assign(before_, attachments_.counts());
}

uint64_t Losses::dropped() const {
  const auto total = counters();
  return total ? total->dropped : 0;
}

Status Losses::report(size_t buffer_size, uint64_t received, uint64_t spilled,
                      uint64_t overlong_loops) const {
  const auto after = attachments_.counts();
  BOARDTAP_TRY(after);
  const auto total = counters();
  BOARDTAP_TRY(total);
  uint64_t hits = 0;
  for (const KprobeCount& count : *after) hits += count.hits;
  for (const KprobeCount& count : before_) hits -= count.hits;
  if (const auto skipped = static_cast<int32_t>(hits - (total->runs - runs_before_)); skipped > 0) {
    run_.missed("the kernel skipped at least " + counted(skipped, "hit") +
                " that interrupted other BPF work on their CPU");
  }
  report_misses(run_, before_, *after);

  const uint64_t unbuffered = total->unbuffered - std::min(total->unbuffered, spilled);
  if (unbuffered > 0) {
    run_.lost("lost " + counted(unbuffered, "hit") +
                  " on a CPU that had just come on line, before it had a buffer",
              "to avoid this, use --without bpf or count in the handler");
  }
  const uint64_t dropped =
      std::max(total->dropped, total->sent - std::min(total->sent, received + unbuffered));
  if (dropped > 0) {
    run_.overran(dropped,
                 "each CPU's buffer has " + std::to_string(buffer_size >> 10) +
                     " KB; raise it with -s MB, or filter or count in the handler instead");
  }
  if (total->oversized > 0) {
    run_.lost("lost " + counted(total->oversized, "hit") + " that had more than 16 KB to send",
              "print or read less in one handler, or lower -DMAXSTRINGLEN");
  }
  if (total->too_deep > 0) {
    run_.lost("lost " + counted(total->too_deep, "hit") +
                  " that came while four handlers were running on their CPU",
              "probe fewer tracepoints at once");
  }
  report_own_hits(run_, plan_, total->own);
  if (overlong_loops > 0) {
    run_.lost(
        "cut short " + counted(overlong_loops, "hit") + " that read memory in too long a loop",
        "end the loop sooner");
  }
  if (total->idle > 0) {
    run_.warn("idle CPUs changed an array keyed by tid() in " + counted(total->idle, "hit") +
              ". They are all thread 0, so add cpu() to the key");
  }
  const wire::Handler& any = plan_.handlers[plan_.kernel.programs.front().handler];
  for (uint64_t i = 0; i < total->suppressed; i++) run_.handler_failed(any, {});
  return ok();
}

}  // namespace boardtap::agent
