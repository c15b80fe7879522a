#include "agent/sources/recorder/trace_setup.h"

#include <algorithm>
#include <cerrno>

#include "agent/kernel/own_processes.h"
#include "agent/kernel/version.h"
#include "linux/proc.h"
#include "wire/protocol/remedies.h"

namespace boardtap::agent::recorder {
namespace {

// As the user writes it.
std::string shown(std::string event) {
  std::ranges::replace(event, '/', ':');
  return event;
}

Error bad_filter(const linux::Tracefs& tracefs, const Instance& own,
                 const wire::ChosenEvent& event) {
  Error error{"the kernel refuses the filter '" + event.filter + "' for " + shown(event.name),
              "its fields are"};
  constexpr std::string_view kLabel = "parse_error";
  const Result<std::string> text = tracefs.read(own.folder() + "/events/" + event.name + "/filter");
  if (const size_t at = text ? text->rfind(kLabel) : std::string::npos; at != std::string::npos) {
    const size_t start = at + kLabel.size();
    error.message += text->substr(start, text->find('\n', at) - start);
  }
  if (const Result<linux::EventFormat> format = own.format(event.name)) {
    for (const linux::Field& field : format->fields) error.advice += " " + field.name;
  }
  return error;
}

Error target_ended() { return {"the process to record has ended"}; }

// Has `list` hold the target's threads. The kernel adds those that they start from then on.
Status list_target(const Instance& instance, const char* list, Run& run) {
  const Result<bool> has_any = instance.list_threads(list, run.target());
  BOARDTAP_TRY(has_any);
  return *has_any ? ok() : target_ended();
}

Status filter_in_agent(const TraceSetup& setup, const Instance& instance,
                       const std::string& event) {
  const Result<linux::EventFormat> format = instance.format(event);
  BOARDTAP_TRY(format);
  setup.thread_filter.apply_to(event, *format);
  return ok();
}

// Keeps a tracer to the target's threads, or else away from the agent's own.
Status choose_threads(const TraceSetup& setup, const Instance& instance, bool is_graph) {
  const bool target_only = setup.plan.target_only;
  const Status forks = instance.set("options/function-fork", target_only ? "1" : "0");
  if (target_only && forks) return list_target(instance, "set_ftrace_pid", setup.run);
  if (!target_only) {
    if (in_container()) return ok();
    // To send a page takes more calls than a page holds.
    bool is_listed = true;
    for (const uint32_t pid : own_processes(setup.run)) {
      is_listed = is_listed && instance.set("set_ftrace_notrace_pid", std::to_string(pid));
      setup.thread_filter.drop(pid);
    }
    if (is_listed) return ok();
  }
  if (!is_graph) return filter_in_agent(setup, instance, "ftrace/function");
  BOARDTAP_TRY(filter_in_agent(setup, instance, "ftrace/funcgraph_entry"));
  return filter_in_agent(setup, instance, "ftrace/funcgraph_exit");
}

Status start_tracer(const TraceSetup& setup, const Instance& instance, const char* tracer,
                    const char* list, const std::vector<std::string>& patterns) {
  const Result<std::string> tracers = setup.tracefs.read("available_tracers");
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
  BOARDTAP_TRY(choose_threads(setup, instance, tracer == std::string_view("function_graph")));
  return instance.set("current_tracer", tracer);
}

bool names_functions(const std::string& format) {
  const char* const kConversions[] = {"%ps", "%pS", "%pf", "%pF"};
  return std::ranges::any_of(kConversions, [&](const char* conversion) {
    return format.find(conversion) != std::string::npos;
  });
}

}  // namespace

Status TraceSetup::set_up_own(const Instance& own) const {
  const bool follows = plan.target_only && !plan.events.empty();
  const bool kernel_follows = follows && own.set("options/event-fork", "1");
  if (kernel_follows) BOARDTAP_TRY(list_target(own, "set_event_pid", run));
  const auto total = static_cast<uint32_t>(plan.events.size());
  uint32_t done = 0;
  for (const wire::ChosenEvent& event : plan.events) {
    if (!run.progress(done++, total)) return Error{"stopped while turning events on"};
    if (!event.filter.empty() && may_overrun_filter(event.name)) {
      return Error{"a filter on " + shown(event.name) + " needs Linux 5.13",
                   "a long path could then overwrite this kernel's memory; record it unfiltered"};
    }
    if (!event.filter.empty() && !own.set_event(event.name, "filter", event.filter)) {
      return bad_filter(tracefs, own, event);
    }
    if (follows && !kernel_follows) BOARDTAP_TRY(filter_in_agent(*this, own, event.name));
    if (own.enable(event.name)) continue;
    const Error refusal = system_error("the kernel will not record " + shown(event.name));
    if (!event.optional) return refusal;
    run.warn(refusal.message);
  }
  if (plan.functions.empty()) return ok();
  return start_tracer(*this, own, "function", "set_ftrace_filter", plan.functions);
}

Status TraceSetup::set_up_top_level(const Instance& top, const Instance& own) const {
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

Status TraceSetup::name_target() const {
  if (!plan.target_only || !thread_filter.is_used()) return ok();
  const std::vector<uint32_t> threads = linux::thread_ids(run.target());
  if (threads.empty()) return target_ended();
  thread_filter.keep_family(threads);
  run.detail("this kernel cannot follow a process's children, so the agent filters their events");
  return ok();
}

Status TraceSetup::describe(BoardFiles& files) const {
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
    copy("events/ftrace/" + name + "/format");
  }
  if (needs_symbols) files.add_symbols(plan.host_has_symbols);
  return ok();
}

}  // namespace boardtap::agent::recorder
