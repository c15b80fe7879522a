#include "support/script_case.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <ostream>

#include "base/failure.h"
#include "base/parse.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;

// By the case's name: "kernel-return" is return.stp, anywhere under kernel/.
std::map<std::string, fs::path> find_scripts() {
  std::map<std::string, fs::path> found;
  const fs::path root = source_path("tests/scripts");
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    const fs::path& file = entry.path();
    if (file.extension() != ".stp") continue;
    const fs::path relative = file.lexically_relative(root);
    const std::string name = relative.begin()->string() + "-" + file.stem().string();
    if (!found.emplace(name, file).second) throw Failure("two script cases are named " + name);
  }
  return found;
}

const std::map<std::string, fs::path>& scripts() {
  static const std::map<std::string, fs::path> found = find_scripts();
  return found;
}

std::string case_file(const std::string& name, const std::string& extension) {
  const auto script = scripts().find(name);
  if (script == scripts().end()) throw Failure("there is no script case " + name);
  return fs::path(script->second).replace_extension(extension).string();
}

std::string directive(const std::string& name, const std::string& key) {
  const std::string prefix = "# " + key + ": ";
  for (const std::string& line : split(file_text(case_file(name, ".stp")), '\n')) {
    if (!line.starts_with('#')) break;
    if (line.starts_with(prefix)) return line.substr(prefix.size());
  }
  return "";
}

Words words_of(const std::string& text) {
  Words words = split(text, ' ');
  std::erase(words, "");
  return words;
}

Words boards_of(const std::string& name) {
  Words known = all_boards();
  known.emplace_back("local");
  Words named = words_of(directive(name, "boards"));
  for (const std::string& board : named) {
    if (std::ranges::count(known, board) == 0) throw Failure(name + ".stp names an unknown board");
  }
  if (!named.empty()) return named;
  return name.starts_with("lang-") ? Words{"armv7", "local"} : all_boards();
}

}  // namespace

std::string ScriptCase::test_name() const {
  std::string text = name + "_" + board;
  std::ranges::replace(text, '-', '_');
  return text;
}

void ScriptCase::check(const Words& more_options) const {
  const std::string usual = board == "local" ? board : "qemu:" + board;
  Words arguments = {"run", "-t", target.empty() ? usual : target, case_file(name, ".stp")};
  for (const std::string& word : words_of(directive(name, "options"))) arguments.push_back(word);
  arguments.insert(arguments.end(), more_options.begin(), more_options.end());
  const std::string command = directive(name, "command");
  if (!command.empty()) arguments.insert(arguments.end(), {"-c", command});
  if (command.starts_with("./")) {
    arguments.insert(arguments.end(), {"--push", program(board, words_of(command)[0].substr(2))});
  }
  for (const std::string& file : words_of(directive(name, "push"))) {
    arguments.insert(arguments.end(), {"--push", program(board, file)});
  }
  const Outcome outcome = run_boardtap(arguments, {.folder = source_path("tests/scripts")});
  EXPECT_EQ(outcome.out, file_text(case_file(name, ".expected"))) << *this << outcome.err;
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

std::ostream& operator<<(std::ostream& stream, const ScriptCase& script) {
  return stream << script.name << ".stp on " << script.board;
}

std::vector<ScriptCase> script_cases(const std::vector<std::string>& boards) {
  std::vector<ScriptCase> cases;
  for (const auto& [name, file] : scripts()) {
    for (const std::string& board : boards_of(name)) {
      if (std::ranges::count(boards, board) != 0) cases.push_back({name, board});
    }
  }
  return cases;
}

}  // namespace boardtap::test
