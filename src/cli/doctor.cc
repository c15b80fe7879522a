// `boardtap doctor` says what a board or a kernel can do, and what would mend the rest.
#include "session/doctor/doctor.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "cli/script_options.h"
#include "cli/subcommands.h"
#include "lang/diagnostic.h"
#include "report/text.h"

namespace boardtap::cli {
namespace {

using report::json_string;
using session::Diagnosis;
using session::Finding;
using State = Finding::State;

const char* word_for(State state) {
  return state == State::Works ? "works" : state == State::Missing ? "missing" : "unknown";
}

bool is_ready(const Diagnosis& diagnosis) {
  return std::ranges::none_of(diagnosis.findings, [](const Finding& finding) {
    return finding.is_essential && finding.state == State::Missing;
  });
}

std::string fragment(const Diagnosis& diagnosis) {
  std::string text;
  for (const Finding& finding : diagnosis.findings) {
    for (const std::string& line : finding.config) {
      if (text.find(line + "\n") == std::string::npos) text += line + "\n";
    }
  }
  return text;
}

std::string as_text(const Diagnosis& diagnosis) {
  std::string heading = diagnosis.target.empty() ? "By its configuration" : diagnosis.target;
  heading += ": Linux" + (diagnosis.release.empty() ? "" : " " + diagnosis.release);
  if (!diagnosis.machine.empty()) heading += " on " + diagnosis.machine;
  if (!diagnosis.build_id.empty()) heading += ", build id " + diagnosis.build_id;
  std::string text = printable(heading) + "\n\n";
  const auto add = [&](std::string_view label, const std::string& line) {
    if (!line.empty()) text += fmt::format("{:>25} {}\n", label, printable(line));
  };
  for (const Finding& finding : diagnosis.findings) {
    const bool is_missing = finding.state == State::Missing;
    const bool is_short = !is_missing && !finding.detail.empty();
    text += fmt::format("{:9}{:17}{}{}\n", word_for(finding.state), finding.name, finding.purpose,
                        is_short ? " (" + printable(finding.detail) + ")" : "");
    if (!is_missing) continue;
    add("found:", finding.detail);
    for (const std::string& line : finding.config) add("set:", line);
    add("do:", finding.action);
  }
  text += is_ready(diagnosis) ? "\nKernel probes can run.\n" : "\nKernel probes cannot run.\n";
  if (fragment(diagnosis).empty()) return text;
  return text + "--fragment prints the CONFIG_ lines, ready to merge into the kernel's .config.\n";
}

std::string as_json(const Diagnosis& diagnosis) {
  std::string findings;
  for (const Finding& finding : diagnosis.findings) {
    std::string config;
    for (const std::string_view line : finding.config) {
      config += (config.empty() ? "" : ",") + json_string(line);
    }
    findings += fmt::format(
        R"({}{{"name":"{}","state":"{}","essential":{},"purpose":{},"detail":{},"config":[{}],)"
        R"("action":{}}})",
        findings.empty() ? "" : ",", finding.name, word_for(finding.state), finding.is_essential,
        json_string(finding.purpose), json_string(finding.detail), config,
        json_string(finding.action));
  }
  return fmt::format(
      R"({{"target":{},"machine":{},"release":{},"build_id":{},"ready":{},"abilities":[{}],)"
      R"("fragment":{}}})"
      "\n",
      json_string(diagnosis.target), json_string(diagnosis.machine), json_string(diagnosis.release),
      json_string(diagnosis.build_id), is_ready(diagnosis), findings,
      json_string(fragment(diagnosis)));
}

}  // namespace

int doctor_main(Parser& parser) {
  parser.usage({"-t TARGET [-r KERNEL] [OPTIONS]", "-r KERNEL|CONFIG [OPTIONS]"});
  parser.footer(
      "With -r and no -t, doctor reads the kernel's .config and needs no board.\n"
      "The exit status is 1 if kernel probes cannot run.\n\n"
      "Examples:\n"
      "  boardtap doctor -t root@board -r vmlinux\n"
      "  boardtap doctor -r ~/kernel --fragment >boardtap.cfg");
  bool json = false;
  bool only_fragment = false;
  parser.flag("--json", json, "Print one JSON object");
  parser.flag("--fragment", only_fragment, "Print only the .config lines that the kernel lacks");
  ScriptOptions common(parser);
  common.declare_board();
  const std::vector<std::string> operands = parser.parse();
  if (!operands.empty()) parser.refuse("unexpected '" + operands.front() + "': a board goes in -t");
  if (json && only_fragment) parser.refuse("give only one of --json and --fragment");

  session::BoardOptions board = common.read().board;
  if (board.is_target_implied && !board.kernel.empty()) board.target.reset();
  session::Console console;
  const Diagnosis diagnosis = session::diagnose(board, console);
  fmt::print("{}", (json ? as_json : only_fragment ? fragment : as_text)(diagnosis));
  return only_fragment || is_ready(diagnosis) ? 0 : 1;
}

}  // namespace boardtap::cli
