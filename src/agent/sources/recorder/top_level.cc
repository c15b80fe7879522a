#include "agent/sources/recorder/top_level.h"

#include <sys/file.h>

#include <cerrno>

#include "linux/proc.h"

namespace boardtap::agent::recorder {
namespace {

// What a recording may change, in the order that it is put back.
constexpr const char* kSettings[] = {
    "trace_clock",        "buffer_size_kb",         "buffer_percent",        "tracing_cpumask",
    "max_graph_depth",    "tracing_thresh",         "options/markers",       "options/overwrite",
    "options/stacktrace", "options/userstacktrace", "options/function-fork", "tracing_on"};

// Each of these, if set, would keep calls out of a graph.
constexpr const char* kFunctionLists[] = {"set_graph_function", "set_graph_notrace",
                                          "set_ftrace_filter",  "set_ftrace_notrace",
                                          "set_ftrace_pid",     "set_ftrace_notrace_pid"};

// The first line, or "" if there is no such file. A list of choices gives the one in brackets.
std::string setting(const linux::Tracefs& tracefs, const char* name) {
  const Result<std::string> text = tracefs.read(name);
  if (!text) return "";
  const size_t start = text->find('[') + 1;
  return text->substr(start, text->find_first_of("]\n") - start);
}

Error busy(const std::string& why, const std::string& way_out) {
  return {"--markers and --graph need the top-level trace buffer, which is in use: " + why,
          way_out + ", or record without them"};
}

Status check_no_reader() {
  for (const uint32_t pid : linux::process_ids()) {
    for (const uint32_t number : linux::open_descriptors(pid)) {
      const std::string path = link_target(linux::proc_path(pid, "fd/" + std::to_string(number)));
      if ((path.ends_with("/trace_pipe") || path.ends_with("/trace_pipe_raw")) &&
          path.find("/instances/") == std::string::npos) {
        return busy("process " + std::to_string(pid) + " is reading it", "end that process");
      }
    }
  }
  return ok();
}

struct Held {
  bool markers = false;
  bool events = false;
};

// What `trace` or `snapshot` shows, as far as its first event.
Held held_in(const linux::Tracefs& tracefs, const char* name) {
  // In the usual layout a record's line has its CPU in brackets, and others go on from the line
  // before. In any other there is no telling them apart.
  bool is_usual = setting(tracefs, "options/context-info") != "0";
  for (const char* option :
       {"options/latency-format", "options/raw", "options/hex", "options/bin"}) {
    is_usual &= setting(tracefs, option) != "1";
  }
  LineReader lines(tracefs.open_to_read(name));
  Held held;
  for (std::string_view line; !held.events && lines.next(line);) {
    if (line.empty() || line.starts_with('#')) continue;
    if (is_usual && line.find(" [") == std::string::npos) continue;
    (line.find("tracing_mark_write") != std::string::npos ? held.markers : held.events) = true;
  }
  return held;
}

// Programs write markers whether or not anyone is tracing, so those alone are no sign of a user.
Status check_no_trace(const linux::Tracefs& tracefs, Run& run) {
  // Setting the clock would empty the snapshot too.
  if (const Held saved = held_in(tracefs, "snapshot"); saved.markers || saved.events) {
    return busy("it has a saved snapshot",
                "copy that and free it with 'echo 0 > snapshot' in the board's tracefs");
  }
  const Held held = held_in(tracefs, "trace");
  if (held.events) {
    return busy("it holds an earlier trace", "empty it with 'echo > trace' in the board's tracefs");
  }
  if (held.markers) {
    run.warn("dropping the markers that were written before this recording");
  }
  return ok();
}

}  // namespace

Result<Fd> claim_top_level(const linux::Tracefs& tracefs, bool for_graph, Run& run,
                           std::vector<UndoStep>& steps) {
  Fd lock = tracefs.open_to_read("tracing_on");
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return busy("another recording has it", "wait for that to end");
  }
  if (const std::string tracer = setting(tracefs, "current_tracer"); tracer != "nop") {
    return busy("its tracer is " + tracer,
                "stop it with 'echo nop > current_tracer' in the board's tracefs");
  }
  if (const std::string event = setting(tracefs, "set_event"); !event.empty()) {
    return busy("it is recording " + event,
                "stop it with 'echo > set_event' in the board's tracefs");
  }
  if (setting(tracefs, "buffer_size_kb") == "X") {
    return busy("its CPUs have buffers of different sizes", "give them one size");
  }
  steps.push_back({.name = "tracing_on", .value = "0"});
  if (for_graph) {
    steps.push_back({.name = "current_tracer", .value = "nop"});
    for (const char* list : kFunctionLists) {
      if (!tracefs.has(list)) continue;
      const std::string first = setting(tracefs, list);
      if (!first.empty() && !first.starts_with('#') && first != "no pid") {
        return busy(list + (" holds " + first),
                    "empty it with 'echo > " + (list + std::string("' in the board's tracefs")));
      }
      steps.push_back({.name = list});
    }
  }
  BOARDTAP_TRY(check_no_reader());
  BOARDTAP_TRY(check_no_trace(tracefs, run));
  // Setting the clock also empties the buffer.
  for (const char* name : kSettings) {
    if (tracefs.has(name)) steps.push_back({.name = name, .value = setting(tracefs, name)});
  }
  return lock;
}

void expand_top_level(const linux::Tracefs& tracefs) {
  const std::string size = setting(tracefs, "buffer_size_kb");  // "7 (expanded: 1408)"
  if (!size.ends_with(')')) return;
  const size_t start = size.rfind(' ') + 1;
  (void)tracefs.append("buffer_size_kb", size.substr(start, size.size() - 1 - start));
}

}  // namespace boardtap::agent::recorder
