#include "cli/report.h"

#include <fmt/core.h>

#include <filesystem>
#include <span>

#include "report/catalog.h"
#include "session/console.h"

namespace boardtap::cli {
namespace {

void declare_filters(Parser& parser, report::Filters& filters) {
  parser.group("Filters");
  parser.option("--from", "TIME", filters.from, "Seconds as printed, or +SECONDS from the start");
  parser.option("--to", "TIME", filters.to, "Likewise");
  parser.option("-C,--cpu", "LIST", filters.cpus, "These CPUs, such as 0,2-3");
  parser.option("-p,--process", "LIST", filters.processes, "These process or thread IDs, or names");
  parser.option("-e,--event", "LIST", filters.events, "These events, such as 'sched:*,irq_*'");
}

std::string parse_recording(Parser& parser) {
  const std::vector<std::string> operands = parser.parse();
  if (operands.empty()) parser.refuse("no recording to read; 'boardtap record' makes one");
  if (operands.size() > 1) parser.refuse("unexpected '" + operands[1] + "' after the recording");
  return operands.front();
}

template <class Entry>
std::string help_for(std::string_view heading, std::span<const Entry> entries) {
  std::string text = fmt::format("{}:\n", heading);
  for (const Entry& entry : entries) text += fmt::format("  {:12}{}\n", entry.name, entry.help);
  return text;
}

template <class Entry>
std::string names_of(std::span<const Entry> entries) {
  std::string names;
  for (const Entry& entry : entries) names.append(names.empty() ? "" : ", ").append(entry.name);
  return names;
}

template <class Entry>
const Entry& choose(std::span<const Entry> entries, const std::string& name,
                    std::string_view what) {
  for (const Entry& entry : entries) {
    if (entry.name == name) return entry;
  }
  throw Failure(fmt::format("unknown {} '{}'", what, name), {"choose from " + names_of(entries)});
}

void show(const std::vector<report::Warning>& warnings) {
  session::Console console;
  for (const report::Warning& warning : warnings) {
    console.warning(lang::Diagnostic({}, warning.message, warning.notes));
  }
}

}  // namespace

int report_main(Parser& parser) {
  parser.usage({"[OPTIONS] RECORDING"});
  parser.footer(help_for("Summaries", report::summaries()) +
                "\nExamples:\n"
                "  boardtap report stall.btr -p app --from +1.5 --to +1.6\n"
                "  boardtap report stall.btr -s cpu,wakeups");
  std::vector<std::string> names;
  report::Style style;
  report::Filters filters;
  parser.option("-s,--summary", "LIST", names, "Print these summaries instead of the events");
  parser.flag("--threads", style.threads, "In a summary, a row for each thread, not each process");
  parser.flag("--json", style.json, "Print a JSON object on each line");
  declare_filters(parser, filters);
  const std::string path = parse_recording(parser);

  std::vector<decltype(report::Summary::write)> writers;
  for (const std::string& name : report::listed_values(names)) {
    writers.push_back(choose(report::summaries(), name, "summary").write);
    if (!filters.events.empty() && name != "info") {
      parser.refuse("the " + name +
                    " summary chooses its own events, so -e cannot be used with it");
    }
  }
  if (writers.empty()) {
    if (style.threads) parser.refuse("--threads is for a summary, such as -s cpu");
    writers.push_back(report::write_events);
  }

  const report::Trace trace(path);
  const report::Selection selection(trace, filters);
  report::Output out = report::Output::standard();
  std::vector<report::Warning> warnings;
  for (const auto write : writers) {
    report::Gaps gaps(trace, selection);
    try {
      write({trace, selection, gaps}, style, out);
    } catch (const Failure&) {
      show(gaps.warnings());  // Events may be lacking because the file is cut short.
      throw;
    }
    out.flush();
    if (gaps.warnings().size() > warnings.size()) warnings = gaps.warnings();
  }
  show(warnings);
  return 0;
}

int export_main(Parser& parser) {
  parser.usage({"--format FORMAT [OPTIONS] RECORDING"});
  parser.footer(help_for("Formats", report::export_formats()) +
                "\nExample:\n  boardtap export --format perfetto stall.btr -o stall.pftrace");
  std::optional<std::string> name;
  std::optional<std::string> output;
  bool replace = false;
  report::Filters filters;
  parser.option("-f,--format", "FORMAT", name, "One of those below");
  parser.option("-o,--output", "PATH", output,
                "Where to write, or - (default: beside the recording)");
  parser.flag("--force", replace, "Replace an earlier export");
  declare_filters(parser, filters);
  const std::string path = parse_recording(parser);
  if (!name) parser.refuse("no --format; choose from " + names_of(report::export_formats()));
  const report::ExportFormat& format = choose(report::export_formats(), *name, "format");

  const report::Trace trace(path);
  const report::Selection selection(trace, filters);
  const std::string stem = path.ends_with(".btr") ? path.substr(0, path.size() - 4) : path;
  const std::string target = output.value_or(stem + std::string(format.extension));
  std::error_code missing;
  if (std::filesystem::equivalent(path, target, missing)) {
    throw Failure("'" + target + "' is the recording itself", {"name another file with -o"});
  }
  report::Destination destination(target, format.is_own_entry, replace);
  report::Gaps gaps(trace, selection);
  format.write({trace, selection, gaps}, destination);
  destination.commit();
  show(gaps.warnings());
  if (!output) session::Console().say("wrote " + target);
  return 0;
}

}  // namespace boardtap::cli
