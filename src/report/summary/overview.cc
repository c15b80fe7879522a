// What a recording says of itself and of its board: the summaries "info" and "state".
#include <algorithm>
#include <ctime>

#include "base/clock.h"
#include "report/summary/table.h"

namespace boardtap::report {
namespace {

Cell date_of(uint64_t time, int64_t realtime_offset) {
  const auto moment =
      static_cast<time_t>((time + static_cast<uint64_t>(realtime_offset)) / kSecond);
  tm parts{};
  char text[64];
  if (::gmtime_r(&moment, &parts) == nullptr) return {};
  return Cell::words({text, std::strftime(text, sizeof text, "%FT%TZ", &parts)});
}

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + word;
  return text;
}

void write_sampling(const Source& source, const Style& style, Output& out) {
  const recording::Profile profile = source.trace.reader().profile();
  const Selection& selection = source.selection;
  uint64_t counts[2] = {};
  source.trace.reader().samples(profile, [&](const recording::Sample& sample) {
    if (selection.has_time(sample.time) && selection.has_cpu(sample.cpu) &&
        selection.has_task(profile.tasks[sample.task])) {
      ++counts[sample.is_off_cpu ? 1 : 0];
    }
  });
  const recording::Sampling& how = profile.sampling;
  Table table("sampling", "Samples",
              {{"event", "Event"},
               {"source", "Source"},
               {"frequency", "Frequency"},
               {"stacks", "Stacks"},
               {"samples", "On a CPU"},
               {"off_cpu_samples", "Off it"}});
  table.add({Cell::words(how.event), Cell::words(how.uses_pmu ? "PMU" : "timer"),
             how.frequency != 0 ? Cell::count(how.frequency) : Cell{}, Cell::flag(how.has_stacks),
             Cell::count(counts[0]), how.has_off_cpu ? Cell::count(counts[1]) : Cell{}});
  table.write_sideways(style, out);
}

}  // namespace

void write_info(const Source& source, const Style& style, Output& out) {
  std::vector<uint64_t> counts(source.trace.types().size());
  uint64_t total = 0;
  uint64_t lost = 0;
  uint64_t first = 0;
  uint64_t last = 0;
  for (Walk walk(source.trace); walk.next();) {
    if (!source.gaps.follow(walk)) continue;
    if (const Event* event = walk.event()) {
      ++counts[event->type->index];
      if (total++ == 0) first = event->time;
      last = event->time;
    } else {
      lost += walk.loss()->count;
    }
  }

  const recording::Description& about = source.trace.description();
  const bool is_whole = source.trace.reader().problems().empty();
  Table head("info", "Recording",
             {{"command", "Command"},
              {"writer", "Written by"},
              {"hostname", "Board"},
              {"machine", "Machine"},
              {"release", "Kernel"},
              {"cpus", "CPUs"},
              {"clock", "Clock"},
              {"date", "Date"},
              {"start", "Start"},
              {"first", "First event"},
              {"last", "Last event"},
              {"events", "Events"},
              {"lost", "Lost"},
              {"whole", "Whole"}});
  head.add({Cell::words(about.command_line), Cell::words(about.writer), Cell::words(about.hostname),
            Cell::words(about.machine), Cell::words(about.release), Cell::count(about.cpus),
            Cell::words(about.clock), date_of(about.start, about.realtime_offset),
            Cell::time(about.start), total != 0 ? Cell::time(first) : Cell{},
            total != 0 ? Cell::time(last) : Cell{}, Cell::count(total), Cell::count(lost),
            Cell::flag(is_whole)});
  head.write_sideways(style, out);
  Table steps("clock_step", "The board's clock was set", {{"time", "AT"}, {"date", "TO"}});
  for (const recording::ClockStep& step : source.trace.reader().clock_steps()) {
    steps.add({Cell::time(step.time), date_of(step.time, step.realtime_offset)});
  }
  if (!source.trace.reader().clock_steps().empty()) steps.write(style, out);
  if (source.trace.reader().sampling()) write_sampling(source, style, out);

  std::vector<const EventType*> types;
  for (const EventType& type : source.trace.types()) {
    // Every recording has the formats of these two systems, asked for or not.
    const bool was_chosen = type.system != "boardtap" && type.system != "ftrace";
    if (counts[type.index] != 0 || was_chosen) types.push_back(&type);
  }
  std::ranges::stable_sort(types, std::greater(),
                           [&](const EventType* type) { return counts[type->index]; });
  Table events("count", "Events", {{"count", "COUNT"}, {"event", "EVENT"}});
  for (const EventType* type : types) {
    events.add({Cell::count(counts[type->index]), Cell::words(type->full_name)});
  }
  events.write(style, out);
}

void write_state(const Source& source, const Style& style, Output& out) {
  const recording::State& state = source.trace.reader().state();
  const Walk start(source.trace);
  const auto has = [&](uint32_t tid) { return source.selection.has_thread(start, tid); };

  Table threads("thread", "Threads",
                {{"pid", "PID"},
                 {"tid", "TID"},
                 {"parent", "PARENT"},
                 {"state", "STATE"},
                 {"cpu", "CPU"},
                 {"comm", "NAME"}});
  for (const Thread& each : state.threads) {
    if (!has(each.tid)) continue;
    threads.add({Cell::count(each.pid), Cell::count(each.tid), Cell::count(each.parent),
                 Cell::words({&each.state, 1}), Cell::count(each.last_cpu),
                 Cell::words(each.name)});
  }
  threads.write(style, out);

  Table processes("process", "Processes",
                  {{"pid", "PID"}, {"program", "PROGRAM"}, {"arguments", "ARGUMENTS"}});
  for (const recording::Process& each : state.processes) {
    if (!has(each.pid)) continue;
    processes.add(
        {Cell::count(each.pid), Cell::words(each.program), Cell::words(joined(each.arguments))});
  }
  processes.write(style, out);

  Table mappings("mapping", "Mappings",
                 {{"pid", "PID"},
                  {"start", "START"},
                  {"end", "END"},
                  {"offset", "OFFSET"},
                  {"permissions", "MODE"},
                  {"path", "PATH"}});
  for (const recording::Mapping& each : state.mappings) {
    if (!has(each.pid)) continue;
    mappings.add({Cell::count(each.pid), Cell::address(each.start), Cell::address(each.end),
                  Cell::address(each.offset), Cell::words(each.permissions),
                  Cell::words(each.path)});
  }
  mappings.write(style, out);

  Table files("file", "Open files",
              {{"pid", "PID"}, {"fd", "FD"}, {"flags", "FLAGS"}, {"path", "PATH"}});
  for (const recording::OpenFile& each : state.files) {
    if (!has(each.pid)) continue;
    files.add({Cell::count(each.pid), Cell::count(each.descriptor), Cell::address(each.flags),
               Cell::words(each.path)});
  }
  files.write(style, out);
  if (!source.selection.has_every_thread()) return;

  Table interrupts("irq", "Interrupt lines",
                   {{"number", "NUMBER"}, {"chip", "CHIP"}, {"name", "NAME"}});
  for (const recording::Interrupt& each : state.interrupts) {
    interrupts.add({Cell::count(each.number), Cell::words(each.chip), Cell::words(each.action)});
  }
  interrupts.write(style, out);

  Table interfaces(
      "interface", "Network interfaces",
      {{"name", "NAME"}, {"hardware_address", "HARDWARE"}, {"addresses", "ADDRESSES"}});
  for (const recording::Interface& each : state.interfaces) {
    interfaces.add({Cell::words(each.name), Cell::words(each.hardware_address),
                    Cell::words(joined(each.addresses))});
  }
  interfaces.write(style, out);

  Table modules("module", "Modules", {{"name", "NAME"}, {"address", "ADDRESS"}, {"size", "SIZE"}});
  for (const recording::Module& each : state.modules) {
    modules.add({Cell::words(each.name), Cell::address(each.address), Cell::count(each.size)});
  }
  modules.write(style, out);
}

}  // namespace boardtap::report
