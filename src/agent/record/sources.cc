#include "agent/record/sources.h"

#include <algorithm>
#include <cerrno>

#include "agent/capture/threads.h"
#include "agent/kernel/own_processes.h"
#include "wire/remedies.h"

namespace boardtap::agent::record {
namespace {

using capture::Instance;

// As the user writes it.
std::string shown(std::string event) {
  std::ranges::replace(event, '/', ':');
  return event;
}

Error bad_filter(const Tracefs& tracefs, const Instance& own, const wire::ChosenEvent& event) {
  Error error{"the kernel refuses the filter '" + event.filter + "' for " + shown(event.name),
              "its fields are"};
  constexpr std::string_view kLabel = "parse_error";
  const Result<std::string> text = tracefs.read(own.folder() + "/events/" + event.name + "/filter");
  if (const size_t at = text ? text->rfind(kLabel) : std::string::npos; at != std::string::npos) {
    const size_t start = at + kLabel.size();
    error.message += text->substr(start, text->find('\n', at) - start);
  }
  if (const Result<capture::EventFormat> format = own.format(event.name)) {
    for (const capture::Field& field : format->fields) error.advice += " " + field.name;
  }
  return error;
}

// Has `list` hold the target's threads. The kernel adds those that they start from then on.
Status list_target(const Instance& instance, const char* list, Run& run) {
  const std::string tasks = std::to_string(run.startup(wire::Intrinsic::Target)) + "/task";
  // A thread that is not yet listed can start another.
  std::string listed = " ";
  for (size_t before = 0; before != listed.size();) {
    before = listed.size();
    for (const uint32_t tid : capture::ids_in_proc(tasks)) {
      const std::string word = std::to_string(tid) + " ";
      if (listed.find(" " + word) == std::string::npos) listed += word;
    }
    if (before != listed.size()) BOARDTAP_TRY(instance.set(list, listed.substr(before)));
  }
  if (listed.size() == 1) return Error{"the process to record has ended"};
  return ok();
}

Status start_tracer(const Sources& sources, const Instance& instance, const char* tracer,
                    const char* list, const std::vector<std::string>& patterns) {
  const Result<std::string> tracers = sources.tracefs.read("available_tracers");
  std::string names = " " + (tracers ? *tracers : "");
  std::ranges::replace(names, '\n', ' ');
  if (names.find(" " + (tracer + std::string(" "))) == std::string::npos) {
    return Error{"the board's kernel has no " + (tracer + std::string(" tracer")),
                 wire::advice(wire::remedy::kFunctionTracer)};
  }
  if (const auto on = read_file("/proc/sys/kernel/ftrace_enabled", 1); on && *on == "0") {
    return Error{"function tracing is turned off on the board",
                 wire::advice(wire::remedy::kFunctionTracerOn)};
  }
  if (std::ranges::count(patterns, "*") == 0) {
    for (const std::string& pattern : patterns) {
      const Status added = instance.set(list, pattern);
      if (added) continue;
      if (errno != EINVAL) return added.error();
      return Error{"no function that ftrace can trace matches '" + pattern + "'",
                   "available_filter_functions in tracefs lists them; an inlined one is not there"};
    }
  }
  const bool target_only = sources.plan.target_only;
  const Status forks = instance.set("options/function-fork", target_only ? "1" : "0");
  if (target_only) {
    BOARDTAP_TRY(forks);
    BOARDTAP_TRY(list_target(instance, "set_ftrace_pid", sources.run));
  } else if (!in_container()) {
    // To send a page takes more calls than a page holds. Kernels before 5.7 have no such list.
    for (const uint32_t pid : own_processes(sources.run)) {
      (void)instance.set("set_ftrace_notrace_pid", std::to_string(pid));
    }
  }
  return instance.set("current_tracer", tracer);
}

bool names_functions(const std::string& format) {
  const char* const kConversions[] = {"%ps", "%pS", "%pf", "%pF"};
  return std::ranges::any_of(kConversions, [&](const char* conversion) {
    return format.find(conversion) != std::string::npos;
  });
}

}  // namespace

Status Sources::set_up_own(const Instance& own) const {
  if (plan.target_only && !plan.events.empty()) {
    BOARDTAP_TRY(own.set("options/event-fork", "1"));
    BOARDTAP_TRY(list_target(own, "set_event_pid", run));
  }
  const auto total = static_cast<uint32_t>(plan.events.size());
  uint32_t done = 0;
  for (const wire::ChosenEvent& event : plan.events) {
    if (!run.progress(done++, total)) return Error{"stopped while turning events on"};
    if (!event.filter.empty() && !own.set_event(event.name, "filter", event.filter)) {
      return bad_filter(tracefs, own, event);
    }
    if (own.enable(event.name)) continue;
    const Error refusal = system_error("the kernel will not record " + shown(event.name));
    if (!event.optional) return refusal;
    run.warn(refusal.message, wire::kNoPlace);
  }
  if (plan.functions.empty()) return ok();
  return start_tracer(*this, own, "function", "set_ftrace_filter", plan.functions);
}

Status Sources::set_up_top_level(const Instance& top, const Instance& own) const {
  const Result<std::string> every_cpu = tracefs.read(own.folder() + "/tracing_cpumask");
  BOARDTAP_TRY(every_cpu);
  BOARDTAP_TRY(top.set("tracing_cpumask", every_cpu->substr(0, every_cpu->find('\n'))));
  // With this off, a program's write to trace_marker would fail.
  BOARDTAP_TRY(top.set("options/markers", "1"));
  if (plan.graphs.empty()) return ok();
  if (tracefs.has("max_graph_depth")) {
    BOARDTAP_TRY(top.set("max_graph_depth", std::to_string(plan.graph_depth)));
    BOARDTAP_TRY(top.set("tracing_thresh", "0"));
  }
  return start_tracer(*this, top, "function_graph", "set_graph_function", plan.graphs);
}

Status Sources::describe(BoardFiles& files) const {
  bool needs_symbols = !plan.functions.empty() || !plan.graphs.empty();
  for (const wire::ChosenEvent& event : plan.events) {
    const std::string name = "events/" + event.name + "/format";
    Result<std::string> format = tracefs.read(name);
    BOARDTAP_TRY(format);
    needs_symbols |= names_functions(*format);
    files.add(name, std::move(*format));
  }
  const auto copy = [&](const std::string& name) { files.copy(name, tracefs.open_to_read(name)); };
  for (const char* name : {"events/header_page", "events/header_event", "printk_formats"}) {
    copy(name);
  }
  for (const std::string& name : tracefs.list("events/ftrace")) {
    if (!name.starts_with('.')) copy("events/ftrace/" + name + "/format");
  }
  if (needs_symbols) files.add_symbols(plan.host_has_symbols);
  return ok();
}

}  // namespace boardtap::agent::record
