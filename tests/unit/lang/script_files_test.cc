#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "lang/parse.h"
#include "lang/parser/limits.h"
#include "parsing.h"

namespace boardtap::lang::parsing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::HasSubstr;
using testing::StartsWith;

std::string repeated(const std::string& text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string wide;
  for (const char c : ascii) wide += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return wide;
}

TEST(ScriptText, ReadsWhatEditorsSave) {
  const std::string clean = "probe begin { x; }";
  expect_scripts({
      {"# c\r\nprobe begin {\r\n\tx // c\r\n}\r\n", clean},
      {"# c\rprobe begin { x }\r", clean},
      {"\xef\xbb\xbf#!/usr/bin/env stap\nprobe begin { x }", clean},
      {"/* “ü” \xe9 */ probe begin\f{ x } # no newline", clean},
      {"probe begin { \"“温度”\u00a0°\" }", "probe begin { \"“温度”\u00a0°\"; }"},
  });
}

TEST(ScriptText, NamesWhatIsWrongWithIt) {
  const std::string script = "probe begin { exit() }\n";
  expect_scripts_refused({
      {"probe a { print(“x”) }", "curly quote (U+201C)"},
      {"probe a { print(\x93x\x94) }", "byte 0x93, which is not UTF-8"},
      {"probe a { print(\"x”) }", "a curly quote does not end a string"},
      {"probe a { print('x') }", "straight double quotes"},
      {"probe\u00a0a {}", "no-break space (U+00A0)"},
      {"probe a { x = –1 }", "typographic dash"},
      {"probe a\u200b {}", "invisible character"},
      {"probe a { größe = 1 }", "unexpected character 'ö' (U+00F6)"},
      {"probe a { \x1b }", "unexpected character '\\x1b'"},
      {"```\nprobe a {}", "code fence"},
      {"probe a { print(\"x) }\n\"", "no closing quote"},
      {"probe a { \"x\\", "no closing quote"},
      {"probe a { /*/ }", "this comment is never closed"},
      {"probe a { %{ }", "this embedded C is never closed"},
      {"\xff\xfe" + utf16(script, false), "is encoded as UTF-16"},
      {"\xfe\xff" + utf16(script, true), "is encoded as UTF-16"},
      {utf16(script, false), "if it is UTF-16, save it as UTF-8"},
      {utf16(script, true), "if it is UTF-16, save it as UTF-8"},
      {"\xff\xfe\0\0p\0\0\0"s, "is encoded as UTF-32"},
      {"\177ELF\2\1\1\0\0\0\0\0"s, "binary file (ELF)"},
      {"\x1f\x8b\x08\0\0\0\0\0\0\3"s, "is a binary file"},
      {"", "'t.stp' is empty\n"},
      {"\xef\xbb\xbf # nothing\n", "'t.stp' is empty\n"},
      {"%( 1 == 2 %? probe a {} %)", "is empty after preprocessing"},
  });
}

TEST(ScriptLimits, AllowFarMoreThanRealScriptsNeed) {
  for (const std::string& code :
       {repeated("(", 490) + "1" + repeated(")", 490), repeated("g(", 490) + repeated(")", 490),
        repeated("{", 490) + repeated("}", 490), "1" + repeated(" + 1", 990),
        repeated("if (a) b else ", 990) + "c", repeated("a ? b : ", 990) + "c",
        repeated("x++;", 20000)}) {
    EXPECT_THAT(reprinted(in_function(code)), StartsWith("function f()")) << code.substr(0, 20);
  }
}

TEST(ScriptLimits, BoundEveryKindOfDepth) {
  for (const char* opener : {"(", "{", "g(", "a[", "[", "!", "- ", "a = ", "a ? ", "@entry(",
                             "1 || 1 && 1 | 1 ^ 1 & 1 < 1 << 1 . 1 + 1 * (", "if (a) ",
                             "while (a) ", "try { ", "foreach (k in a) "}) {
    expect_refused(in_function(repeated(opener, 5000)), "nested more than 500 deep");
  }
  for (const char* link : {" + a", "->a", "[1]", " in a", " =~ \"\"", " ? a : a"}) {
    expect_refused(in_function("a" + repeated(link, 5000)), "more than 1000 levels deep");
  }
  expect_scripts_refused({
      {in_function(repeated("if (a) b else ", 5000) + "c"), "more than 1000 levels deep"},
      {"probe " + repeated("{", 5000), "nested more than 500 deep"},
      {repeated("%( 1 == 1 %? ", 5000), "conditionals are nested more than 500 deep"},
      {"probe a" + repeated(".a", 5000) + " {}", "more than 32 components"},
      {"@define m %( @m %) @m", "macro '@m' expands to itself"},
  });
}

TEST(ScriptLimits, BoundEveryKindOfGrowth) {
  const std::string doubled = repeated("@m(", 60) + ";" + repeated(")", 60);
  expect_scripts_refused({
      {std::string(parser::kMaxFileBytes + 1, ' '), "is larger than 4 MiB"},
      {"@define m(a) %( @a @a %) " + doubled, "macros expand to more than 1 MiB"},
      {"@define m(a) %( @a(@a) %) @m(@m)", "macro"},
      {"probe " + repeated("{a,b}.", 30) + "c {}", "braces expand to more than 1 MiB"},
      {"probe {" + repeated("a,", 2000) + "a} if (\"" + std::string(2000, 'x') + "\") {}",
       "braces expand to more than 1 MiB"},
  });
  EXPECT_THAT(
      reprinted(in_function(repeated("@1;", 20)), {.arguments = {std::string(1 << 16, 'x')}}),
      HasSubstr("arguments expand to more than 1 MiB"));
}

class ScriptFiles : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { fs::remove_all(folder_); }

  void write(const std::string& name, const std::string& text) const {
    const fs::path path = fs::path(folder_) / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  static std::string failure_of(const std::string& path) {
    try {
      return read_script(path).text;
    } catch (const Failure& failure) {
      return failure.what() + testing::PrintToString(failure.notes());
    }
  }

  std::string folder_ = testing::TempDir() + "boardtap-XXXXXX";
};

TEST_F(ScriptFiles, SaysWhyAScriptCannotBeRead) {
  write("trace.stp", "text");
  EXPECT_EQ(read_script(folder_ + "/trace.stp").text, "text");
  EXPECT_THAT(failure_of(folder_), HasSubstr("is a directory"));
  EXPECT_THAT(failure_of(folder_ + "/trace"),
              HasSubstr("did you mean '" + folder_ + "/trace.stp'"));
  EXPECT_THAT(failure_of("probe begin { exit() }"), HasSubstr("put -e before it"));
  EXPECT_THROW(read_library(folder_ + "/none", Origin::Included), Failure);
}

TEST_F(ScriptFiles, TakesTheLibraryFilesForTheBoardMostSpecificFirst) {
  for (const char* name :
       {"b.stp", "a.stp", "._a.stp", "notes.txt", "arm/a.stp", "arm64/a.stp", "6.1/a.stp",
        "6.1/arm/a.stp", "6.1.0/a.stp", "6.10/a.stp", "5.4/a.stp", "bpf/a.stp", "net/a.stp"}) {
    write(name, "");
  }
  write("arm64/m.stpm", "@define m %( wrong %)");
  write("m.stpm", "@define m %( right %)");
  Options options = armv7();
  options.library = read_library(folder_ + "/", Origin::Included);
  Sources sources;
  Warnings warnings;
  const Parsed parsed = parse({"t.stp", "probe @m {}"}, options, sources, warnings);
  std::vector<std::string> names;
  names.reserve(parsed.library.size());
  for (const syntax::File& file : parsed.library) {
    names.push_back(file.source->name.substr(folder_.size() + 1));
  }
  EXPECT_THAT(names, testing::ElementsAre("6.1.0/a.stp", "6.1/arm/a.stp", "6.1/a.stp", "arm/a.stp",
                                          "a.stp", "b.stp", "net/a.stp"));
  EXPECT_EQ(to_string(parsed.script.probes.at(0).points.at(0).point), "right");
}

}  // namespace
}  // namespace boardtap::lang::parsing
