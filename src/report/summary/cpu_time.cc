// CPU time for each process, from the scheduler's switches.
#include <fmt/core.h>

#include <map>
#include <optional>

#include "report/summary/owners.h"

namespace boardtap::report {
namespace {

struct Use {
  uint64_t time = 0;
  uint64_t runs = 0;
};

class CpuTime {
 public:
  CpuTime(const Source& source, const Style& style)
      : source_(source), switches_(source.trace, "cpu"), owners_(style.threads) {
    if (source.trace.description().selection.is_followed) {
      exit_ = source.trace.type_named("sched:sched_process_exit");
    }
  }

  void follow(const Walk& walk) {
    owners_.follow(walk);
    if (const Loss* loss = walk.loss(); loss != nullptr && drops_events(*loss)) {
      Cpu& cpu = cpu_at(loss->cpu);
      if (start_) end_run(walk, cpu, loss->from);
      cpu.tid.reset();
      cpu.exited_at.reset();
      cpu.is_sure = false;
      cpu.since = cpu.last = loss->to;
    }
    const Event* event = walk.event();
    if (event == nullptr || event->type->system == "boardtap") return;
    if (!start_) start_ = event->time;
    Cpu& cpu = cpu_at(event->cpu);
    end_ = cpu.last = event->time;
    if (switches_.has(*event)) {
      switch_threads(walk, cpu, *event);
    } else if (!cpu.tid) {
      // Any event tells who runs on a CPU that has not switched yet.
      cpu.tid = event->tid;
      cpu.name = event->thread_name();
    }
    if (event->type == exit_ && cpu.tid == event->tid) cpu.exited_at = event->time;
  }

  void finish(const Walk& walk) {
    // Only a whole recording shows that nothing happened on a CPU after its last event.
    const auto& ending = source_.trace.reader().ending();
    const bool is_whole = ending && source_.trace.reader().problems().empty();
    if (is_whole && start_) end_ = std::max(end_, ending->time);
    for (auto& [number, cpu] : cpus_) {
      end_run(walk, cpu, cpu.exited_at.value_or(is_whole ? end_ : cpu.last));
    }
  }

  void write(const Style& style, Output& out) {
    std::vector<Column> columns = owners_.columns();
    columns.insert(columns.end(),
                   {{"time_ns", "TIME ms"}, {"percent", "% OF A CPU"}, {"runs", "RUNS"}});
    const uint64_t span = clipped(0, end_);
    Table table("cpu", "CPU time", columns);
    const auto add = [&](std::vector<Cell> row, uint64_t time, const Cell& runs) {
      table.add(std::move(row), {Cell::milliseconds(time), Cell::percent(time, span), runs});
    };
    for (const auto& row : owners_.sorted([](const Use& use) { return use.time; })) {
      add(owners_.cells(row), row.totals.time, Cell::count(row.totals.runs));
    }
    if (idle_.runs != 0) {
      add(owners_.cells(Cell::count(0), Cell::count(0), "<idle>"), idle_.time,
          Cell::count(idle_.runs));
    }
    uint64_t unknown = 0;
    for (const auto& [number, cpu] : cpus_) {
      if (source_.selection.has_cpu(number)) unknown += span - cpu.known;
    }
    if (unknown != 0) add(owners_.cells({}, {}, "<unknown>"), unknown, {});
    if (mismatches_ != 0) {
      table.note(
          fmt::format("{} context switches do not match the previous one on their CPU, as when "
                      "sched_switch is recorded with a filter. Only the times of threads whose "
                      "switches were all kept are exact.",
                      mismatches_));
    }
    note_filters(source_.trace, table);
    table.write(style, out);
  }

 private:
  struct Cpu {
    uint32_t number = 0;
    std::optional<uint32_t> tid;
    std::string name;
    bool is_sure = false;  // Whether a switch gave `tid`.
    // Kernels before 4.19 stop following a thread as it exits, and so leave out its last switch.
    std::optional<uint64_t> exited_at;
    uint64_t since = 0;
    uint64_t last = 0;
    uint64_t known = 0;  // The time that is accounted for.
  };

  Cpu& cpu_at(uint32_t number) { return cpus_.try_emplace(number, Cpu{number}).first->second; }

  uint64_t clipped(uint64_t from, uint64_t to) const {
    from = std::max({from, start_.value_or(to), source_.selection.from()});
    to = std::min(to, source_.selection.to());
    return to > from ? to - from : 0;
  }

  void end_run(const Walk& walk, Cpu& cpu, uint64_t time) {
    const uint64_t length = clipped(cpu.since, time);
    if (!cpu.tid || length == 0 || !source_.selection.has_cpu(cpu.number)) return;
    cpu.known += length;
    if (!source_.selection.has_thread(walk, *cpu.tid)) return;
    Use& use = *cpu.tid == 0 ? idle_ : owners_.of(walk, {*cpu.tid, cpu.name});
    use.time += length;
    ++use.runs;
  }

  void switch_threads(const Walk& walk, Cpu& cpu, const Event& event) {
    const Switches::Side from = switches_.from(event);
    // A thread that calls execve takes its leader's ID as it runs.
    const Thread* before = cpu.tid ? walk.thread(*cpu.tid) : nullptr;
    if (!cpu.tid || cpu.tid == from.tid || (before != nullptr && before->pid == from.tid)) {
      cpu.tid = from.tid;
      cpu.name = from.name;
      end_run(walk, cpu, event.time);
    } else if (cpu.exited_at) {
      end_run(walk, cpu, *cpu.exited_at);
    } else if (cpu.is_sure) {
      ++mismatches_;
    }
    const Switches::Side to = switches_.to(event);
    cpu.tid = to.tid;
    cpu.name = to.name;
    cpu.is_sure = true;
    cpu.exited_at.reset();
    cpu.since = event.time;
  }

  const Source& source_;
  Switches switches_;
  const EventType* exit_ = nullptr;
  Owners<Use> owners_;
  std::map<uint32_t, Cpu> cpus_;
  Use idle_;
  std::optional<uint64_t> start_;
  uint64_t end_ = 0;
  uint64_t mismatches_ = 0;
};

}  // namespace

void write_cpu_time(const Source& source, const Style& style, Output& out) {
  CpuTime summary(source, style);
  Walk walk(source.trace);
  while (walk.next()) {
    source.gaps.follow(walk);
    summary.follow(walk);
  }
  summary.finish(walk);
  summary.write(style, out);
}

}  // namespace boardtap::report
