// Wake-up latency: the time from when a thread is made runnable until it has a CPU.
#include <fmt/core.h>

#include <unordered_map>

#include "report/summary/owners.h"

namespace boardtap::report {
namespace {

// For each type, the field that names the thread it wakes. Null for most.
std::vector<const Field*> woken_fields(const Trace& trace) {
  const EventType* wakeup = trace.type_named("sched:sched_wakeup");
  if (wakeup == nullptr) wakeup = trace.type_named("sched:sched_waking");
  if (wakeup == nullptr) refuse_without("wakeups", "sched:sched_wakeup", "scheduling");
  std::vector<const Field*> fields(trace.types().size());
  for (const EventType* type : {wakeup, trace.type_named("sched:sched_wakeup_new")}) {
    if (type != nullptr) fields[type->index] = type->field("pid");
  }
  return fields;
}

}  // namespace

void write_wakeups(const Source& source, const Style& style, Output& out) {
  const Switches switches(source.trace, "wakeups");
  const std::vector<const Field*> woken = woken_fields(source.trace);
  const LossTimes losses(source.trace);
  const Selection& selection = source.selection;
  Owners<Durations> owners(style.threads);
  std::unordered_map<uint32_t, uint64_t> waiting_since;
  uint64_t unsure = 0;

  for (Walk walk(source.trace); walk.next();) {
    source.gaps.follow(walk);
    owners.follow(walk);
    const Event* event = walk.event();
    if (event == nullptr) continue;
    if (const Field* field = woken[event->type->index]) {
      waiting_since[static_cast<uint32_t>(field->number(event->record))] = event->time;
    }
    if (!switches.has(*event)) continue;
    // One that was woken before it had left its CPU never waited.
    waiting_since.erase(switches.from(*event).tid);
    const Switches::Side next = switches.to(*event);
    const auto waiting = waiting_since.extract(next.tid);
    if (waiting.empty() || !selection.has_time(waiting.mapped()) ||
        !selection.has_cpu(event->cpu) || !selection.has_thread(walk, next.tid)) {
      continue;
    }
    if (losses.overlap(waiting.mapped(), event->time)) {
      ++unsure;
    } else {
      owners.of(walk, next).add(waiting.mapped(), event->time);
    }
  }

  std::vector<Column> columns = owners.columns();
  columns.push_back({"count", "WAKE-UPS"});
  Table table("wakeup", "Wake-up latency", with_duration_columns(columns));
  for (const auto& row : owners.sorted([](const Durations& each) { return each.longest; })) {
    std::vector<Cell> cells = owners.cells(row);
    cells.push_back(Cell::count(row.totals.count));
    table.add(std::move(cells), row.totals.cells());
  }
  if (unsure != 0) {
    table.note(fmt::format("Wake-ups left out because events were lost meanwhile: {}.", unsure));
  }
  note_filters(source.trace, table);
  table.write(style, out);
}

}  // namespace boardtap::report
