#include "cli/reading.h"

#include <algorithm>
#include <filesystem>

#include "link/emulated/image.h"
#include "session/terminal/console.h"

namespace boardtap::cli {

void Reading::declare(bool has_events) {
  parser_.group("Filters");
  parser_.option("--from", "TIME", filters_.from,
                 "Start time: seconds, or +SECONDS from the start");
  parser_.option("--to", "TIME", filters_.to, "End time, in the same form");
  parser_.option("-C,--cpu", "LIST", filters_.cpus, "Only these CPUs, such as 0,2-3");
  parser_.option("-p,--process", "LIST", filters_.processes,
                 "Only these processes or threads, by ID or name");
  if (has_events) {
    parser_.option("-e,--event", "LIST", filters_.events,
                   "Only these events, such as 'sched:*,irq_*'");
  }
  parser_.flag("--off-cpu", options_.off_cpu, "Only off-CPU samples: the time spent blocked");
  parser_.group("Symbolizing samples");
  parser_.option("--symbols", "PATH", options_.files,
                 "An unstripped or debug file, or a folder of them");
  parser_.option("--sysroot", "DIR", sysroot_, "A copy of the board's files, with their symbols");
  parser_.option("-r", "KERNEL", kernel_, "The board's vmlinux, kernel build tree or release");
  parser_.flag("--no-inline", no_inline_, "Attribute inlined code to its containing function");
}

std::vector<std::string> Reading::parse(size_t more) {
  std::vector<std::string> operands = parser_.parse();
  if (operands.empty()) {
    parser_.refuse("no recording to read; 'boardtap record' and 'boardtap profile' make one");
  }
  if (operands.size() > 1 + more) {
    parser_.refuse("unexpected '" + operands[1 + more] + "' after the recording");
  }
  if (sysroot_ == "" || kernel_ == "")
    parser_.refuse(kernel_ == "" ? "-r is empty" : "--sysroot is empty");
  options_.sysroot = sysroot_.value_or("");
  options_.kernel = kernel_.value_or("");
  options_.inlines = !no_inline_;
  options_.kernels = link::fetched_kernel_folders();
  return operands;
}

std::string Reading::sample_option() const {
  return options_.off_cpu ? "--off-cpu" : no_inline_ ? "--no-inline" : "";
}

void Reading::read(const report::Trace& trace,
                   const std::function<void(const report::Source&)>& use,
                   const std::string& prefix) {
  const report::Selection selection(trace, filters_);
  report::Gaps gaps(trace, selection);
  const auto keep_warnings = [&] {
    for (report::Warning& warning : gaps.warnings()) {
      warning.message.insert(0, prefix);
      if (std::ranges::count(warnings_, warning.message, &report::Warning::message) == 0) {
        warnings_.push_back(std::move(warning));
      }
    }
  };
  try {
    use({trace, selection, gaps, options_});
  } catch (const Failure&) {
    keep_warnings();
    show_warnings();
    throw;
  }
  keep_warnings();
}

void Reading::show_warnings() {
  session::Console console;
  for (const report::Warning& warning : std::exchange(warnings_, {})) {
    console.warning(lang::Diagnostic({}, warning.message, warning.notes));
  }
}

void refuse_to_replace(const std::string& recording, const std::string& output) {
  std::error_code missing;
  if (std::filesystem::equivalent(recording, output, missing)) {
    throw Failure("'" + output + "' is the recording itself", {"name another file to write"});
  }
}

}  // namespace boardtap::cli
