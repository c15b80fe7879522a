#include "report/selection.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/clock.h"
#include "base/failure.h"
#include "base/near_names.h"
#include "base/parse.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

constexpr size_t kMaxThreadNameLength = 15;

// Not through a double, which would move a time that was copied from a report.
uint64_t parse_time(std::string_view option, const std::string& typed, uint64_t start) {
  std::string_view text = typed;
  const bool is_relative = text.starts_with('+');
  if (is_relative) text.remove_prefix(1);
  const size_t point = std::min(text.find('.'), text.size());
  std::string fraction(text.substr(std::min(point + 1, text.size())));
  const bool is_too_fine = fraction.size() > 9;
  fraction.resize(9, '0');
  const auto whole =
      point == 0 && text.size() > 1 ? 0 : parse_number<uint32_t>(text.substr(0, point));
  const auto nanoseconds = parse_number<uint32_t>(fraction);
  if (!whole || !nanoseconds || is_too_fine) {
    throw Failure(fmt::format("{} takes a time in seconds, not '{}'", option, typed),
                  {"give a time as the report prints it (812.5), or from the start (+0.25)"});
  }
  return (is_relative ? start : 0) + uint64_t{*whole} * kSecond + *nanoseconds;
}

std::pair<uint32_t, uint32_t> parse_cpus(std::string_view text, uint32_t count) {
  const size_t dash = text.find('-');
  const auto first = parse_number<uint32_t>(text.substr(0, dash));
  const auto last =
      dash == std::string_view::npos ? first : parse_number<uint32_t>(text.substr(dash + 1));
  if (!first || !last || *last < *first) {
    throw Failure(fmt::format("--cpu takes numbers and ranges, such as 0,2-3, not '{}'", text));
  }
  if (*last >= count) {
    throw Failure(fmt::format("the recording has no CPU {}", *last),
                  {fmt::format("its CPUs are numbered from 0 to {}", count - 1)});
  }
  return {*first, *last};
}

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace

std::vector<std::string> listed_values(const std::vector<std::string>& words) {
  std::vector<std::string> values;
  for (const std::string& word : words) {
    for (std::string& value : split(word, ',')) values.push_back(std::move(value));
  }
  return values;
}

Selection::Selection(const Trace& trace, const Filters& filters) : types_(trace.types().size()) {
  const recording::Description& description = trace.description();
  if (filters.from) from_ = parse_time("--from", *filters.from, description.start);
  if (filters.to) to_ = parse_time("--to", *filters.to, description.start);
  const std::string starts = "the recording starts at " + seconds(description.start) +
                             "; a time that starts with + is relative to that";
  if (to_ < from_) throw Failure("--to is earlier than --from", {starts});
  if (to_ < description.start) throw Failure("--to is earlier than the recording", {starts});

  for (const std::string& cpus : listed_values(filters.cpus)) {
    cpus_.push_back(parse_cpus(cpus, description.cpus));
  }
  for (const std::string& process : listed_values(filters.processes)) {
    if (process.empty()) throw Failure("--process needs a process ID, a thread ID or a name");
    if (const auto id = parse_number<uint32_t>(process)) {
      ids_.push_back(*id);
    } else {
      const bool is_pattern = process.find_first_of("*?[") != std::string::npos;
      names_.push_back(is_pattern ? process : process.substr(0, kMaxThreadNameLength));
      names_.push_back(process);  // Workers' names in the state dump are not cut short.
    }
  }
  for (const EventType& type : trace.types()) {
    if (type.system != "sched") continue;
    for (const std::string_view name : {"pid", "next_pid", "child_pid"}) {
      if (const Field* field = type.field(name)) types_[type.index].other_thread = field;
    }
  }
  if (!filters.events.empty()) choose_events(trace, listed_values(filters.events));
}

void Selection::choose_events(const Trace& trace, const std::vector<std::string>& patterns) {
  has_every_event_ = false;
  for (Type& type : types_) type.is_wanted = false;
  for (const std::string& pattern : patterns) {
    bool found = false;
    NearNames near(pattern);
    for (const EventType& type : trace.types()) {
      near.consider(pattern.find(':') != std::string::npos ? type.full_name : type.name);
      if (matches(pattern, type.full_name) || matches(pattern, type.name) ||
          pattern == type.system) {
        types_[type.index].is_wanted = found = true;
      }
    }
    if (found) continue;
    std::vector<std::string> notes = did_you_mean(near.best());
    notes.emplace_back("'boardtap report --summary info' lists its events");
    throw Failure(fmt::format("the recording has no event that matches '{}'", pattern), notes);
  }
}

bool Selection::has_cpu(uint32_t cpu) const {
  return cpus_.empty() || std::ranges::any_of(cpus_, [cpu](const auto& range) {
           return cpu >= range.first && cpu <= range.second;
         });
}

bool Selection::has_thread(const Walk& walk, uint32_t tid) const {
  if (has_every_thread()) return true;
  const Thread* thread = walk.thread(tid);
  for (const uint32_t id : ids_) {
    if (id == tid || (thread != nullptr && id == thread->pid)) return true;
  }
  if (thread == nullptr) return false;
  const Thread* leader = thread->pid != tid ? walk.thread(thread->pid) : nullptr;
  return std::ranges::any_of(names_, [&](const std::string& name) {
    return matches(name, thread->name) || (leader != nullptr && matches(name, leader->name));
  });
}

bool Selection::has_task(const recording::Task& task) const {
  return has_every_thread() ||
         std::ranges::any_of(ids_, [&](uint32_t id) { return id == task.tid || id == task.pid; }) ||
         std::ranges::any_of(names_, [&](const std::string& name) {
           return matches(name, task.name) || matches(name, task.process_name);
         });
}

bool Selection::has(const Walk& walk, const Event& event) const {
  const Type& type = types_[event.type->index];
  if (!type.is_wanted || !has_time(event.time) || !has_cpu(event.cpu)) return false;
  if (has_thread(walk, event.tid)) return true;
  return type.other_thread != nullptr &&
         has_thread(walk, static_cast<uint32_t>(type.other_thread->number(event.record)));
}

bool Selection::has(const Loss& loss) const {
  // `from` is the later of the two where the clock went backwards.
  return has_cpu(loss.cpu) && std::max(loss.from, loss.to) >= from_ &&
         std::min(loss.from, loss.to) <= to_;
}

}  // namespace boardtap::report
