// What the tests of the parser share: a board to ask, and tables of cases.
#pragma once

#include <gmock/gmock.h>

#include <initializer_list>
#include <string>

#include "lang/front_end.h"

namespace boardtap::lang::parsing {

struct Case {
  std::string text;
  std::string expected;
};

inline Options armv7() {
  return {.arguments = {"5+5", "say \"hi\\n\"", "vfs", "-3"},
          .arch = [] { return "arm"; },
          .kernel_release = [] { return "6.1.0-18-armmp"; },
          .kernel_config = [](const std::string& option) -> std::string {
            if (option == "CONFIG_HZ") return "250";
            return option == "CONFIG_SMP" || option == "CONFIG_MMU" ? "y" : "";
          }};
}

// What -p1 prints, on one line, or else the whole error.
inline std::string reprinted(const std::string& script, const Options& options = armv7()) {
  std::string text;
  try {
    text = print_parsed({"t.stp", script}, options);
  } catch (const ScriptError& error) {
    return error.render();
  }
  EXPECT_EQ(print_parsed({"again.stp", text}, {}), text);
  std::string line;
  for (size_t at = 0; at + 1 < text.size(); ++at) {
    line += text[at] == '\n' ? ' ' : text[at];
    if (text[at] == '\n') at = text.find_first_not_of(' ', at + 1) - 1;
  }
  return line;
}

inline std::string in_function(const std::string& code) { return "function f() { " + code + " }"; }

inline void expect_scripts(std::initializer_list<Case> cases) {
  for (const Case& c : cases) EXPECT_EQ(reprinted(c.text), c.expected) << c.text;
}

inline void expect_code(std::initializer_list<Case> cases) {
  for (const Case& c : cases) EXPECT_EQ(reprinted(in_function(c.text)), in_function(c.expected));
}

inline void expect_refused(const std::string& script, const std::string& reason) {
  EXPECT_THAT(reprinted(script),
              testing::AllOf(testing::StartsWith("error: "), testing::HasSubstr(reason)))
      << script.substr(0, 100);
}

inline void expect_scripts_refused(std::initializer_list<Case> cases) {
  for (const Case& c : cases) expect_refused(c.text, c.expected);
}

inline void expect_code_refused(std::initializer_list<Case> cases) {
  for (const Case& c : cases) expect_refused(in_function(c.text), c.expected);
}

}  // namespace boardtap::lang::parsing
