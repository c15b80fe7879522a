// Runs the commands that README.md and docs/guide show, and compares what they print with the page.
//
// Code blocks are indented by four spaces. A command starts with "$ ", and continues after a
// backslash or inside single quotes. The lines below it are its output. It must succeed, and:
// - Every line shown, other than "...", must be among those that it prints on either stream.
//   Numbers, spacing and the length of a histogram's bars may differ.
// - In a block that follows the comment <!-- exact -->, its standard output must be just as shown.
#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>
#include <sstream>
#include <stdexcept>

#include "support/board.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

struct Example {
  std::string command;
  std::string output;
  bool exact = false;
};

Words lines_of(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

bool continues(const std::string& command) {
  return command.ends_with('\\') || std::ranges::count(command, '\'') % 2 == 1;
}

// Throws at code that would not be run.
std::vector<Example> examples_in(const std::string& markdown) {
  static const std::regex other_code(R"(^[ >]*(```|~~~|\t|<pre|\$ )|^>     )");
  std::vector<Example> examples;
  bool in_block = false;
  bool exact = false;
  std::string blank_lines;  // They are output only if more of it follows.
  for (const std::string& line : lines_of(markdown)) {
    if (line.empty()) {
      blank_lines += '\n';
      continue;
    }
    if (!line.starts_with("    ")) {
      if (std::regex_search(line, other_code)) throw std::runtime_error("indent this: " + line);
      in_block = false;
      exact = line == "<!-- exact -->";
    } else if (in_block && continues(examples.back().command)) {
      examples.back().command += "\n" + line.substr(4);
    } else if (line.starts_with("    $ ")) {
      examples.push_back({.command = line.substr(6), .exact = exact});
      in_block = true;
    } else if (in_block) {
      examples.back().output += blank_lines + line.substr(4) + "\n";
    } else if (!line.starts_with("    ./dev ")) {  // Those are for scripts/check-readme and CI.
      throw std::runtime_error("a code block must start with '$ ': " + line);
    }
    blank_lines.clear();
  }
  return examples;
}

// A line without what may differ between runs.
std::string shape_of(std::string line) {
  static const std::regex number("0x[0-9a-f]+|[0-9a-f]{40}|[0-9]+");
  static const std::regex repeats("([ @])\\1+");
  static const std::regex margins("^ | $");
  line = std::regex_replace(line, number, "0");
  line = std::regex_replace(line, repeats, "$1");
  return std::regex_replace(line, margins, "");
}

Words lines_not_printed(const std::string& shown, const std::string& printed) {
  // A histogram has "~" only where its values happen to leave a gap.
  std::set<std::string> shapes = {"", "...", "~"};
  for (const std::string& line : lines_of(printed)) shapes.insert(shape_of(line));
  Words missing = lines_of(shown);
  std::erase_if(missing, [&](const std::string& line) { return shapes.contains(shape_of(line)); });
  return missing;
}

std::vector<Example> examples_on(const std::string& page) { return examples_in(file_text(page)); }

// As a reader would in one shell, in the root of a built source tree. It goes on after a failure,
// so that a page still removes what it has put on the board.
void follow(const std::vector<Example>& examples) {
  const Scratch root;
  fs::create_directory_symlink(source_path("docs"), root.path() + "/docs");
  fs::create_directory_symlink(build_path(""), root.path() + "/build");
  const Setting setting{.environment = {"DEBUGINFOD_URLS="}, .folder = root.path()};
  std::string exports;
  for (const Example& example : examples) {
    SCOPED_TRACE("$ " + example.command);
    const Outcome outcome =
        Job({"bash", "-eo", "pipefail", "-c", exports + example.command}, setting).finish();
    EXPECT_EQ(outcome.status, 0) << outcome;
    if (example.exact) {
      EXPECT_EQ(outcome.out, example.output) << outcome;
    }
    EXPECT_THAT(lines_not_printed(example.output, outcome.out + "\n" + outcome.err), IsEmpty())
        << outcome;
    if (example.command.starts_with("export ")) exports += example.command + "\n";
  }
}

class Guide : public BoardTest {
 protected:
  // The guide starts the board if it must, and leaves it running.
  void TearDown() override {
    if (!was_running_) run_boardtap({"board", "stop", board()});
  }

 private:
  bool was_running_ =
      run_boardtap({"board", "list", board()}).out.find("running") != std::string::npos;
};
ON_ONE_BOARD(Guide, "armv7");

TEST_P(Guide, TheReadmeShowsWhatItsCommandsPrint) {
  const std::vector<Example> examples = examples_on(source_path("README.md"));
  ASSERT_FALSE(examples.empty());
  follow(examples);
}

// A reader may start at any page, having only followed the index.
TEST_P(Guide, EachPageShowsWhatItsCommandsPrint) {
  const std::string index = source_path("docs/guide/README.md");
  std::set<std::string> pages;
  for (const auto& entry : fs::recursive_directory_iterator(source_path("docs/guide"))) {
    const fs::path& file = entry.path();
    if (file.extension() == ".md") pages.insert(file);
  }
  ASSERT_EQ(pages.erase(index), 1);
  ASSERT_FALSE(pages.empty());
  for (const std::string& page : pages) {
    SCOPED_TRACE(page);
    const std::vector<Example> own = examples_on(page);
    EXPECT_FALSE(own.empty());
    std::vector<Example> examples = examples_on(index);
    examples.insert(examples.end(), own.begin(), own.end());
    follow(examples);
  }
}

TEST(GuideRules, CommandsAreToldFromTheirOutput) {
  const std::vector<Example> examples = examples_in(
      "<!-- exact -->\n\n    $ a \\\n      'b\n    c'\n    one\n\n    two\n\n"
      "Text.\n\n    $ d\n    $ e\n");
  ASSERT_EQ(examples.size(), 3);
  EXPECT_EQ(examples[0].command, "a \\\n  'b\nc'");
  EXPECT_EQ(examples[0].output, "one\n\ntwo\n");
  EXPECT_TRUE(examples[0].exact);
  EXPECT_EQ(examples[1].output, "");
  EXPECT_FALSE(examples[1].exact);
}

TEST(GuideRules, NoCodeBlockEscapes) {
  for (const char* block : {"    boardtap tools", "```sh", "  ~~~", "\tboardtap tools", "<pre>",
                            "  $ boardtap tools", ">     boardtap tools"}) {
    EXPECT_THROW(examples_in(std::string("    $ a\n\nText.\n\n") + block), std::runtime_error)
        << block;
  }
}

TEST(GuideRules, OnlyNumbersAndSpacingMayDiffer) {
  const std::string shown = "PID NAME\n...\n  7 main+0x1c\n 16 |@@ 2\n";
  EXPECT_THAT(lines_not_printed(shown, "  PID  NAME\n412 main+0x8\nmore\n8 |@@@@@ 5\n"), IsEmpty());
  EXPECT_THAT(lines_not_printed(shown, "PID TID NAME\n7 exit+0x1c\n16 | 0\n"),
              ElementsAre("PID NAME", "  7 main+0x1c", " 16 |@@ 2"));
}

}  // namespace
}  // namespace boardtap::test
