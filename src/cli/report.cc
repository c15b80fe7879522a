// `boardtap report`, `annotate` and `export` read a recording.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "cli/reading.h"
#include "cli/subcommands.h"
#include "report/catalog.h"
#include "session/record/transcript.h"
#include "session/terminal/console.h"

namespace boardtap::cli {
namespace {

using Writer = decltype(report::Summary::write);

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

bool has_only_samples(const report::Trace& trace) {
  return trace.reader().sampling() && trace.description().events.empty();
}

// The options that ask for a report of samples.
class SampleReport {
 public:
  SampleReport(Parser& parser, report::ProfileStyle& style) : parser_(parser), style_(style) {
    parser.group("Samples");
    parser.option(
        "--by", "LIST", style.keys,
        "Group by command, process, thread, image,\nsymbol (the default), line or address");
    parser.option("--sort", "ORDER", sort_, "self (the default) or total");
    parser.option("--threshold", "PERCENT", threshold_, "Omit rows with a smaller share");
    parser.option("--callers", "FUNCTION", callers_, "Print the tree of FUNCTION's callers");
    parser.option("--callees", "FUNCTION", callees_, "Print the tree of FUNCTION's callees");
    parser.flag("--tree", tree_, "Print the whole call tree");
    parser.option("--diff", "EARLIER", earlier, "Compare with an earlier recording");
    parser.option("--html", "FILE", page, "Write an HTML page with a flame graph and table");
    parser.flag("--force", replace, "Overwrite an existing HTML page");
  }

  // Returns one of the options that were given, or "".
  std::string check() {
    const std::pair<bool, std::string> options[] = {
        {page.has_value(), "--html"},        {callers_.has_value(), "--callers"},
        {callees_.has_value(), "--callees"}, {tree_, "--tree"},
        {earlier.has_value(), "--diff"},     {!style_.keys.empty(), "--by"},
        {sort_.has_value(), "--sort"},       {threshold_.has_value(), "--threshold"}};
    std::string first;
    for (const auto& [is_given, name] : options) {
      if (!is_given) continue;
      const bool is_of_table = first == "--diff" || first == "--by" || first == "--sort";
      if (first.empty()) {
        first = name;
      } else if (!is_of_table && (name != "--threshold" || page)) {
        parser_.refuse(fmt::format("{} cannot be used with {}", name, first));
      }
    }
    if (replace && !page) parser_.refuse("--force is for --html");
    if (sort_ && sort_ != "self" && sort_ != "total") parser_.refuse("--sort takes self or total");
    style_.sorts_by_total = sort_ == "total";
    style_.function = callers_.value_or(callees_.value_or(""));
    if (threshold_) style_.threshold = percent(*threshold_);
    return first;
  }

  Writer writer() const {
    if (callers_) return report::write_callers;
    if (callees_) return report::write_callees;
    return tree_ ? report::write_call_tree : report::write_profile;
  }

  Text earlier;
  Text page;
  bool replace = false;

 private:
  double percent(const std::string& text) const {
    double number = -1;
    const char* end = text.data() + text.size() - (text.ends_with('%') ? 1 : 0);
    if (std::from_chars(text.data(), end, number).ptr != end || !(number >= 0 && number <= 100)) {
      parser_.refuse("--threshold takes a percentage from 0 to 100, not '" + text + "'");
    }
    return number;
  }

  Parser& parser_;
  report::ProfileStyle& style_;
  Text sort_;
  Text threshold_;
  Text callers_;
  Text callees_;
  bool tree_ = false;
};

void write_page(const std::string& path, const report::Trace& trace, const SampleReport& asked,
                Reading& reading) {
  refuse_to_replace(path, *asked.page);
  if (asked.page->ends_with(".btr")) {
    throw Failure("--html takes the name of the page to write, not '" + *asked.page + "'");
  }
  report::Destination destination(*asked.page, nullptr, asked.replace, true);
  reading.read(trace, [&](const report::Source& source) {
    report::Output out = destination.file();
    report::write_page(source, {}, out);
    out.flush();
  });
  destination.commit();
}

}  // namespace

int report_main(Parser& parser) {
  parser.usage({"[OPTIONS] RECORDING"});
  parser.footer(help_for("Summaries", report::summaries()) +
                "\nExamples:\n"
                "  boardtap report stall.btr -p app --from +1.5 --to +1.6\n"
                "  boardtap report stall.btr -s cpu,wakeups\n"
                "  boardtap report app.btr --by process,image\n"
                "  boardtap report app.btr --callers memcpy\n"
                "  boardtap report app.btr --html app.html");
  std::vector<std::string> names;
  report::Style style;
  parser.option("-s,--summary", "LIST", names, "Print these summaries instead of the events");
  parser.flag("--threads", style.threads, "Summarise by thread instead of by process");
  parser.flag("--json", style.json, "Print one JSON object per line");
  SampleReport asked(parser, style.profile);
  Reading reading(parser);
  reading.declare();
  const std::string path = reading.parse().front();
  std::string for_samples = asked.check();
  if (for_samples.empty()) for_samples = reading.sample_option();
  const bool has_event_filter = !reading.filters().events.empty();

  std::vector<Writer> writers;
  for (const std::string& name : report::listed_values(names)) {
    writers.push_back(choose(report::summaries(), name, "summary").write);
    if (has_event_filter && name != "info") {
      parser.refuse("the " + name +
                    " summary chooses its own events, so -e cannot be used with it");
    }
  }
  const bool is_table = asked.writer() == report::write_profile && !asked.page;
  if (!for_samples.empty() && !writers.empty() &&
      (!is_table || asked.earlier || std::ranges::count(writers, &report::write_profile) == 0)) {
    parser.refuse(for_samples + " cannot be used with these summaries");
  }
  if (style.threads && !is_table) parser.refuse("--threads cannot be used with " + for_samples);
  if (style.json && asked.page) parser.refuse("--json cannot be used with --html");

  const report::Trace trace(path, session::replay_transcript(path));
  if (writers.empty() && (!for_samples.empty() || (has_only_samples(trace) && !has_event_filter))) {
    if (has_event_filter)
      parser.refuse("-e chooses events, and " + for_samples + " is for samples");
    writers.push_back(asked.writer());
  } else if (writers.empty()) {
    if (style.threads) parser.refuse("--threads is for a summary, such as -s cpu");
    writers.push_back(report::write_events);
  }

  report::Output out = report::Output::standard();
  if (asked.page) {
    write_page(path, trace, asked, reading);
  } else if (asked.earlier) {
    const report::Trace earlier(*asked.earlier, session::replay_transcript(*asked.earlier));
    for (const auto& [name, each] : {std::pair(*asked.earlier, &earlier), {path, &trace}}) {
      if (!each->reader().sampling()) throw Failure(name + " has no samples to compare");
    }
    const auto compare = [&](const report::Source& before) {
      const auto write = [&](const auto& after) { write_difference(before, after, style, out); };
      reading.read(trace, write, path + ": ");
    };
    reading.read(earlier, compare, *asked.earlier + ": ");
    out.flush();
  } else {
    for (const Writer write : writers) {
      reading.read(trace, [&](const report::Source& source) { write(source, style, out); });
      out.flush();
    }
  }
  reading.show_warnings();
  return 0;
}

int annotate_main(Parser& parser) {
  parser.usage({"[OPTIONS] RECORDING [FUNCTION]"});
  parser.footer(
      "FUNCTION may have wildcards. The default is the one with the most samples.\n\n"
      "Example:\n  boardtap annotate app.btr heavy");
  report::Style style;
  parser.option("--source-dir", "DIR", style.profile.source_folders,
                "The source tree, if it has moved since the build");
  parser.flag("--json", style.json, "Print one JSON object per line");
  Reading reading(parser);
  reading.declare(false);
  const std::vector<std::string> operands = reading.parse(1);
  if (operands.size() > 1) style.profile.function = operands[1];

  const report::Trace trace(operands[0], session::replay_transcript(operands[0]));
  report::Output out = report::Output::standard();
  reading.read(trace, [&](const report::Source& source) { write_annotation(source, style, out); });
  out.flush();
  reading.show_warnings();
  return 0;
}

int export_main(Parser& parser) {
  parser.usage({"--format FORMAT [OPTIONS] RECORDING"});
  parser.footer(help_for("Formats", report::export_formats()) +
                "\nExample:\n  boardtap export --format perfetto stall.btr -o stall.pftrace");
  Text name;
  Text output;
  bool replace = false;
  parser.option("-f,--format", "FORMAT", name, "One of the formats below");
  parser.option("-o,--output", "PATH", output,
                "Where to write, or - (default: beside the recording)");
  parser.flag("--force", replace, "Overwrite an existing export");
  Reading reading(parser);
  reading.declare();
  const std::string path = reading.parse().front();
  if (!name) parser.refuse("no --format; choose from " + names_of(report::export_formats()));
  const report::ExportFormat& format = choose(report::export_formats(), *name, "format");
  const bool holds_events = (format.holds & report::ExportFormat::kEvents) != 0;
  const bool holds_samples = (format.holds & report::ExportFormat::kSamples) != 0;
  if (!holds_events && !reading.filters().events.empty()) {
    parser.refuse("-e chooses events, and " + *name + " holds only samples");
  }
  if (holds_events && reading.sample_option() == "--off-cpu") {
    parser.refuse(*name + " cannot hold off-CPU time");
  }

  const report::Trace trace(path, session::replay_transcript(path));
  if (!holds_samples && has_only_samples(trace)) {
    std::vector<report::ExportFormat> others;
    for (const report::ExportFormat& each : report::export_formats()) {
      if ((each.holds & report::ExportFormat::kSamples) != 0) others.push_back(each);
    }
    throw Failure("the recording has only samples, which " + *name + " cannot hold",
                  {"choose from " + names_of(std::span<const report::ExportFormat>(others))});
  }
  const std::string stem = path.ends_with(".btr") ? path.substr(0, path.size() - 4) : path;
  const std::string target = output.value_or(stem + std::string(format.extension));
  refuse_to_replace(path, target);
  report::Destination destination(target, format.is_own_entry, replace, format.is_text);
  reading.read(trace, [&](const report::Source& source) {
    if (!holds_samples && trace.reader().sampling()) {
      source.gaps.add({"the samples are left out: " + *name + " cannot hold them"});
    }
    format.write(source, destination);
  });
  destination.commit();
  reading.show_warnings();
  if (!output) session::Console().say("wrote " + target);
  return 0;
}

}  // namespace boardtap::cli
