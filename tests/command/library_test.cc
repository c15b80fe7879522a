// The library's functions that reach beyond the script, and the tools by name, on the target
// "local".
#include <filesystem>

#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

TEST(Library, SystemRunsCommandsAfterTheHandlerAndWaitsForThem) {
  EXPECT_THAT(run_script("local", R"(
                probe begin { system("(sleep 0.1; echo third) & echo second"); println("first"); exit() })"),
              Prints("first\nsecond\nthird\n"));
  EXPECT_THAT(
      run_script("local", R"(probe oneshot { for (i = 0; i < 20; i++) system("printf x") })"),
      Prints(std::string(20, 'x')));
  EXPECT_THAT(run_script("local", R"(probe oneshot { system("/no/such") })").err,
              HasSubstr("/no/such"));
}

TEST(Library, SwitchFileNumbersTheFiles) {
  const Scratch scratch;
  const std::string script =
      "probe oneshot { print(1); switch_file(); print(2); switch_file(); print(3) }";
  const std::string path = scratch.path() + "/out";
  EXPECT_THAT(run_script("local", script, {"-o", path}), Prints(""));
  EXPECT_EQ(file_text(path) + "," + file_text(path + ".1") + "," + file_text(path + ".2"), "1,2,3");
  EXPECT_THAT(run_script("local", script), Prints("123"));
}

TEST(Library, TheTimeZoneIsTheWorkstations) {
  EXPECT_THAT(run_script("local", R"(probe oneshot { print(tz_gmtoff(), " ", tz_ctime(0)) })", {},
                         {.environment = {"TZ=IST-5:30"}}),
              Prints("-19800 Thu Jan  1 05:30:00 1970 IST"));
}

TEST(Library, RefusalsPointAtTheCall) {
  EXPECT_THAT(run_script("local", "probe oneshot {\n mdelay(1) }"),
              AllOf(FailsWith("mdelay() changes the kernel"), FailsWith("<input>:2:2")));
}

TEST(ReadyTools, AreListedAndDescribed) {
  EXPECT_THAT(run_boardtap({"tools"}),
              Prints(ContainsRegex("\nopensnoop +Files opened[^\n]+\nread-")));
  EXPECT_THAT(run_boardtap({"tools", "faults"}), Prints(HasSubstr("examples/faults.stp\n")));
  EXPECT_THAT(run_boardtap({"tools", "fault"}), FailsWith("'faults'"));
}

TEST(ReadyTools, AFileComesBeforeAToolOfItsName) {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path() + "/sigsnoop");
  scratch.write("faults", "probe oneshot { print(7) }");
  const Setting here{.folder = scratch.path()};
  EXPECT_THAT(run_boardtap({"run", "faults"}, here), Prints("7"));
  EXPECT_THAT(run_boardtap({"run", "-p1", "sigsnoop"}, here), Prints(HasSubstr("signal_generate")));
  EXPECT_THAT(run_boardtap({"run", "opensnop"}, here), FailsWith("'opensnoop'"));
}

}  // namespace
}  // namespace boardtap::test
