// Probe points in programs, with no board: their names, their variables and their files.
#include <gtest/gtest.h>

#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Programs : public testing::TestWithParam<std::string> {
 protected:
  static std::string built(const std::string& name) { return program(GetParam(), name); }

  Outcome boardtap(Words words, Words environment = {"DEBUGINFOD_URLS="}) const {
    words.insert(words.begin() + 1, {"-a", GetParam() == "arm64" ? "arm64" : "arm"});
    environment.push_back("XDG_CACHE_HOME=" + at("cache"));
    return run_boardtap(words, {.environment = environment});
  }
  Outcome list(const std::string& rest, const std::string& name = "probed") const {
    return boardtap({"list", "--push", built(name), "--push", built("libparts.so"), "-L",
                     "process(\"./" + name + "\")." + rest});
  }
  Outcome analyze(const std::string& rest) const {
    return boardtap({"run", "-p2", "--push", built("probed"), "--push", built("libparts.so"), "-e",
                     "probe process(\"./probed\")." + rest});
  }

  std::string at(const std::string& name) const { return scratch_.path() + "/" + name; }
  // Runs in the scratch folder, with the board's binutils as $objcopy and $readelf.
  void prepare(const std::string& commands) const {
    const std::string prefix =
        GetParam() == "arm64" ? "aarch64-linux-gnu-" : "arm-linux-gnueabihf-";
    const Outcome outcome =
        Job({"sh", "-ec", commands},
            {.environment = {"objcopy=" + prefix + "objcopy", "readelf=" + prefix + "readelf",
                             "library=" + built("libparts.so"), "other=" + built("workload")},
             .folder = scratch_.path()})
            .finish();
    ASSERT_EQ(outcome.status, 0) << outcome;
  }
  Outcome list_stripped(Words more, const Words& environment = {"DEBUGINFOD_URLS="}) const {
    more.insert(more.begin(), {"list", "--push", at("libparts.so"), "-L",
                               R"(process("./libparts.so").function("part_weigh"))"});
    return boardtap(more, environment);
  }

 private:
  Scratch scratch_;
};

INSTANTIATE_TEST_SUITE_P(, Programs, testing::Values("armv7", "arm64"));

const auto kDescribed = Prints(HasSubstr("$part:struct part const*"));

TEST_P(Programs, AreListedByTheirNamesInCxx) {
  for (const char* name : {"geo::Square::area", "Square::area", "area", "geo::*::ar?a", "area(int)",
                           "_ZNK3geo6Square4areaEi", "*@probed.cc:33"}) {
    EXPECT_THAT(list("function(\"" + std::string(name) + "\")"),
                Prints(ContainsRegex(R"(^process\("./probed"\).function\("geo::Square::area@.*)"
                                     R"(probed.cc:33"\) \$this:class geo::Square const\* const )"
                                     "\\$scale:int\n$")))
        << name;
  }
  EXPECT_THAT(list(R"(function("pick"))"), Prints(AllOf(HasSubstr("$n:"), HasSubstr("$text:"))));
  EXPECT_THAT(list(R"x(function("pick(int)").return)x"),
              Prints(AllOf(HasSubstr(".return $return:int $n:int"), Not(HasSubstr("$text")))));
  EXPECT_THAT(list(R"(function("larger<short>"))", "probed-fixed"), Prints(HasSubstr("$a:short")));
  EXPECT_THAT(list(R"(function("quare::area"))"),
              FailsWith("no function 'quare::area' in ./probed"));
}

TEST_P(Programs, HaveMarkersLinesAndLibraries) {
  EXPECT_THAT(list(R"(mark("*"))"), Prints(R"(process("./probed").mark("step__done") $arg1:long )"
                                           "$arg2:long $arg3:long $arg4:long\n"));
  EXPECT_THAT(list(R"(statement("total@probed.cc:82"))"), Prints(HasSubstr("$i:int")));
  const Outcome chosen = list(R"(library("libparts").function("part_twice"))");
  EXPECT_THAT(chosen, Prints(AllOf(HasSubstr("parts.c:11"), HasSubstr("parts.c:12"))));
  EXPECT_THAT(list(R"(function("part_twice"))", "probed-fixed"),
              Prints(AllOf(HasSubstr("parts.c:11"), HasSubstr("parts.c:12"))));
}

TEST_P(Programs, SayWhatCannotBeHad) {
  for (const auto& [script, why] : std::vector<std::pair<std::string, std::string>>{
           {R"(function("part_weigh") {})", "it is in a library"},
           {R"(function("tripled").return {})", "every call of 'tripled' is inlined"},
           {R"(function("mixed") { println($c) })", "'$c' has type double"},
           {R"(function("leaf") { println($own) })", "'$own' is thread-local"},
           {R"(function("leaf") { println(@var("part_secret", "./libparts.so")) })",
            "only a probe in ./libparts.so"},
           {R"(function("leaf") { println(@cast(1, "shape")->x) })", "no type 'shape' in ./probed"},
           {R"(mark("step__done") { println($arg5) })", "which has 4 arguments"},
           {R"(library("libz").function("*") {})", "has no library that matches 'libz'"},
           {R"(plt("*") {})", ".plt is not supported"}}) {
    EXPECT_THAT(analyze(script), FailsWith(why)) << script;
  }
  EXPECT_THAT(boardtap({"list", R"(process("./absent").function("*"))"}), FailsWith("--push"));
  EXPECT_THAT(boardtap({"list", R"(process.function("*"))"}), FailsWith("needs -c or -x"));
  EXPECT_THAT(boardtap({"list", "--push", program("local", "workload"), "--push", built("probed"),
                        R"(process("./*d").function("nothing"))"}),
              FailsWith("nothing"));
  // It ends with a jump to a function that throws.
  EXPECT_EQ(analyze(R"(function("hands_on").return {})").status, 0);
}

TEST_P(Programs, AreMatchedToTheirDebugInformation) {
  prepare(R"(
    $objcopy --strip-all $library libparts.so
    id=$($readelf -n $library | sed -n 's/.*Build ID: //p')
    mkdir -p right wrong server/buildid/$id by-id/.build-id/${id%${id#??}}
    cp $library right; cp $other wrong/libparts.so
    $objcopy --only-keep-debug --compress-debug-sections $library parts.debug
    cp parts.debug server/buildid/$id/debuginfo
    cp parts.debug by-id/.build-id/${id%${id#??}}/${id#??}.debug)");
  const Outcome bare = list_stripped({});
  EXPECT_THAT(bare, Prints("process(\"./libparts.so\").function(\"part_weigh\")\n"));
  EXPECT_THAT(bare.err, HasSubstr("./libparts.so has none"));
  EXPECT_THAT(list_stripped({"--sysroot", at("right")}), kDescribed);
  EXPECT_THAT(list_stripped({"--sysroot", at("by-id")}), kDescribed);
  EXPECT_THAT(list_stripped({"--sysroot", at("wrong")}), FailsWith("is of another build"));
  EXPECT_THAT(list_stripped({}, {"DEBUGINFOD_URLS=file://" + at("server"),
                                 "DEBUGINFOD_CACHE_PATH=" + at("downloads")}),
              kDescribed);

  prepare("$objcopy --add-gnu-debuglink=parts.debug libparts.so");
  EXPECT_THAT(list_stripped({}), kDescribed);
  prepare("$objcopy --only-keep-debug $other parts.debug");
  EXPECT_THAT(list_stripped({}), FailsWith("is of another build"));
}

TEST_P(Programs, WithNoBuildIdAreMatchedByTheirCode) {
  prepare(R"(
    mkdir right wrong
    $objcopy -R .note.gnu.build-id $library right/libparts.so
    $objcopy -R .note.gnu.build-id $other wrong/libparts.so
    $objcopy --strip-all right/libparts.so libparts.so)");
  EXPECT_THAT(list_stripped({"--sysroot", at("right")}), kDescribed);
  EXPECT_THAT(list_stripped({"--sysroot", at("wrong")}), FailsWith("neither has a build id"));
}

TEST_P(Programs, AreFoundThroughTheLinksOfASysroot) {
  prepare(
      "mkdir -p usr/lib; cp $library usr/lib/libparts.so.1.2; ln -s /usr/lib lib;"
      "ln -s /lib/libparts.so.1.2 usr/lib/libparts.so.1; head -c 900 $library >usr/lib/cut");
  const auto in_sysroot = [&](const std::string& path) {
    return boardtap(
        {"list", "--sysroot", at(""), "process(\"" + path + "\").function(\"*weigh\")"});
  };
  for (const char* path : {"/lib/libparts.so.1", "/l*/libparts*"}) {
    EXPECT_THAT(in_sysroot(path),
                Prints(ContainsRegex("^process..(/usr/lib/libparts.so.1.2)[^\n]*\n$")));
  }
  EXPECT_THAT(in_sysroot("/lib/cut"), FailsWith("is truncated"));
}

}  // namespace
}  // namespace boardtap::test
