// `boardtap tools` lists the scripts of examples/, which `run` and `build` take by name.
#include <fmt/core.h>

#include <filesystem>
#include <map>
#include <system_error>
#include <vector>

#include "base/failure.h"
#include "base/near_names.h"
#include "base/parse.h"
#include "cli/script_options.h"
#include "cli/subcommands.h"
#include "lang/diagnostic.h"
#include "lang/front_end.h"
#include "session/board/resources.h"

namespace boardtap::cli {
namespace {

namespace fs = std::filesystem;

using Tools = std::map<std::string, fs::path>;

Tools find_tools() {
  Tools tools;
  std::error_code none;
  for (const auto& entry : fs::directory_iterator(session::find_resources().tools, none)) {
    if (entry.path().extension() == ".stp") tools[entry.path().stem()] = entry.path();
  }
  return tools;
}

// The comment at the top of the script, whose first line is the summary.
std::vector<std::string> description(const fs::path& path) {
  std::vector<std::string> lines;
  for (const std::string& line : split(lang::read_script(path).text, '\n')) {
    if (!line.starts_with('#')) break;
    lines.push_back(line.substr(line.starts_with("# ") ? 2 : 1));
  }
  if (lines.empty()) lines.emplace_back();
  return lines;
}

std::vector<std::string> hints(const std::string& name, const Tools& tools) {
  NearNames near(name);
  for (const auto& [tool, path] : tools) near.consider(tool);
  std::vector<std::string> notes = did_you_mean(near.best());
  notes.emplace_back("'boardtap tools' lists the ready tools");
  return notes;
}

// The file of this name, or if there is none, the tool.
lang::Source read_script_or_tool(const std::string& name) {
  std::error_code unknown;
  const fs::file_status file = fs::status(name, unknown);
  const bool is_plain_word = name != "-" && name.find_first_of("/.{") == std::string::npos;
  if (!is_plain_word || (fs::exists(file) && !fs::is_directory(file))) {
    return lang::read_script(name);
  }
  const Tools tools = find_tools();
  if (const auto tool = tools.find(name); tool != tools.end()) {
    return lang::read_script(fs::weakly_canonical(tool->second));
  }
  if (fs::exists(file) || fs::exists(name + ".stp", unknown)) return lang::read_script(name);
  throw Failure("there is no script or tool " + lang::in_quotes(name), hints(name, tools));
}

}  // namespace

int tools_main(Parser& parser) {
  parser.usage({"[TOOL]"});
  parser.footer(
      "With a tool's name, describes that tool.\n\n"
      "Example:\n  boardtap run -t root@board opensnoop");
  const std::vector<std::string> operands = parser.parse();
  if (operands.size() > 1) parser.refuse("name only one tool");
  const Tools tools = find_tools();
  if (operands.empty()) {
    for (const auto& [name, path] : tools) fmt::print("{:12}{}\n", name, description(path).front());
    return 0;
  }
  const auto tool = tools.find(operands.front());
  if (tool == tools.end()) {
    throw Failure("there is no tool " + lang::in_quotes(operands.front()),
                  hints(operands.front(), tools));
  }
  for (const std::string& line : description(tool->second)) fmt::print("{}\n", line);
  fmt::print("\nIts script is {}\n", fs::weakly_canonical(tool->second).string());
  return 0;
}

void read_script(const Text& text, const std::vector<std::string>& operands,
                 compile::Request& request) {
  request.script = text ? inline_source(*text) : read_script_or_tool(operands.front());
  request.arguments.assign(operands.begin() + (text ? 0 : 1), operands.end());
}

}  // namespace boardtap::cli
