#include "wire/runtime/command_line.h"

#include <gmock/gmock.h>

namespace boardtap::wire {
namespace {

using testing::ElementsAre;

CommandLine parsed(std::string_view text) {
  const auto line = parse_command_line(text);
  EXPECT_TRUE(line) << text;
  return line ? *line : CommandLine{};
}

TEST(CommandLine, PlainWordsNeedNoShell) {
  EXPECT_THAT(parsed("  ./app\t7  -x a=b c#d e~ \n").words,
              ElementsAre("./app", "7", "-x", "a=b", "c#d", "e~"));
  EXPECT_EQ(parsed("'my app' 7").program, "my app");
  EXPECT_THAT(parsed("ls # it's a list; really").words, ElementsAre("ls"));
}

TEST(CommandLine, QuotesAreRemovedAsAShellWould) {
  EXPECT_THAT(parsed(R"(e 'a $b;|*' "c 'd' \" \$ \n" '' x\ y\* a'b'"c")").words,
              ElementsAre("e", "a $b;|*", R"(c 'd' " $ \n)", "", "x y*", "abc"));
  EXPECT_THAT(parsed("a \\\n b\\\nc").words, ElementsAre("a", "bc"));
}

TEST(CommandLine, OneCommandThatNeedsTheShellReplacesIt) {
  for (const std::string text : {"ls *.c", "ls $HOME", "ls \"$HOME\"", "ls ~", "ls >out 2>&1",
                                 "ls >|out", "ls $(a | b; c ')')", "ls `a | b`", "ls ${A:-;}"}) {
    const CommandLine line = parsed(text);
    EXPECT_EQ(line.script, "exec " + text);
    EXPECT_EQ(line.program, "ls");
    EXPECT_TRUE(line.words.empty());
  }
  EXPECT_EQ(parsed("A=1 B='x y' ./app").script, "A=1 B='x y' exec ./app");
}

TEST(CommandLine, SomeProgramsOnlyTheShellCanName) {
  for (const char* text : {"$APP 1", "./ap*", ">out ls", "PATH=/opt ls"}) {
    EXPECT_EQ(parsed(text).program, std::nullopt) << text;
  }
}

TEST(CommandLine, PipelinesAndListsGoToTheShellWhole) {
  for (const char* text : {"a | b", "a; b", "a && b", "a &", "a\nb", "(a)", "! a", "A=1", "exec a",
                           "while a; do b; done", "a $(b", "a # c\nb"}) {
    const CommandLine line = parsed(text);
    EXPECT_EQ(line.script, text);
    EXPECT_EQ(line.program, std::nullopt);
  }
}

TEST(CommandLine, RefusesWhatCannotRun) {
  EXPECT_EQ(parse_command_line(" \n").error().message, "the -c command is empty");
  EXPECT_EQ(parse_command_line("a 'b").error().message, "the -c command has no closing '");
  EXPECT_EQ(parse_command_line("a \"b\\\"").error().message, "the -c command has no closing \"");
}

}  // namespace
}  // namespace boardtap::wire
