// Every relative link in README.md, CHANGELOG.md and docs/ leads to a file, and to its heading.
#include <cctype>
#include <filesystem>
#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

// The lines outside code blocks.
Words prose_of(const fs::path& page) {
  Words lines;
  bool fenced = false;
  std::istringstream stream(file_text(page));
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with("```")) fenced = !fenced;
    if (!fenced && !line.starts_with("    ")) lines.push_back(line);
  }
  return lines;
}

// As GitHub makes them: in lower case, with no punctuation, and numbered if they repeat.
std::set<std::string> anchors_of(const fs::path& page) {
  std::set<std::string> anchors;
  std::map<std::string, int> uses;
  for (const std::string& line : prose_of(page)) {
    if (!line.starts_with('#')) continue;
    std::string anchor;
    for (const unsigned char c : line.substr(line.find(' ') + 1)) {
      if (c == ' ') anchor += '-';
      if (std::isalnum(c) || c == '-' || c == '_') anchor += static_cast<char>(std::tolower(c));
    }
    const int earlier = uses[anchor]++;
    anchors.insert(earlier == 0 ? anchor : anchor + "-" + std::to_string(earlier));
  }
  return anchors;
}

Words broken_links_in(const fs::path& page) {
  static const std::regex code("`[^`]*`");
  static const std::regex link(R"(\]\(([^#)]*)(#([^)]*))?\))");
  Words broken;
  for (const std::string& line : prose_of(page)) {
    const std::string text = std::regex_replace(line, code, "");
    for (std::sregex_iterator at(text.begin(), text.end(), link), end; at != end; ++at) {
      const std::string path = at->str(1);
      const std::string anchor = at->str(3);
      if (path.find("://") != std::string::npos) continue;
      const fs::path file = path.empty() ? page : page.parent_path() / path;
      if (!fs::exists(file) || (!anchor.empty() && !anchors_of(file).contains(anchor))) {
        broken.push_back(path + at->str(2));
      }
    }
  }
  return broken;
}

TEST(DocLinks, AllResolve) {
  std::set<fs::path> pages = {source_path("README.md"), source_path("CHANGELOG.md")};
  for (const auto& entry : fs::recursive_directory_iterator(source_path("docs"))) {
    const fs::path& file = entry.path();
    if (file.extension() == ".md") pages.insert(file);
  }
  for (const fs::path& page : pages) EXPECT_THAT(broken_links_in(page), IsEmpty()) << page;
}

TEST(DocLinks, BrokenOnesAreFound) {
  const Scratch folder;
  folder.write("b.md", "# The `-c` option?\n## Twice\n## Twice\n    # code\n");
  const std::string page = folder.write("a.md", R"(# Here
[1](b.md#the--c-option) [2](b.md#twice-1) [3](#here) [4](https://example.org) `f[0](x)`
[5](c.md) [6](b.md#code) [`7`](#there)
)");
  EXPECT_THAT(broken_links_in(page), ElementsAre("c.md", "b.md#code", "#there"));
}

}  // namespace
}  // namespace boardtap::test
