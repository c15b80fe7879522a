// What a program may do while it has stubs, and what the patcher must leave as it is.
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <string>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Patched : public BoardTest {
 protected:
  static constexpr const char* kFolder = "/dev/restless";

  static std::string built(const std::string& name) {
    return program(board() == "arm64" ? "arm64" : "armv7", name);
  }

  static Words with(const std::string& command, const Words& more = {}) {
    Words words{"-c", command};
    for (const char* name : {"restless", "restless-fixed", "libhop.so"}) {
      if (name[0] == 'l' || command.find(name + std::string(" ")) != std::string::npos) {
        words.insert(words.end(), {"--push", built(name)});
      }
    }
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  static std::string counting(const std::string& file, const std::string& function = "work") {
    const std::string point = "process(\"" + file + "\").function(\"" + function + "\")";
    return "global calls, returns; probe " + point + " { calls++ } probe " + point +
           ".return { returns++ } probe end { println(calls, \" \", returns) }";
  }

  static void install() {
    on_board(board(),
             std::string("mkdir -p ") + kFolder + "; cd " + kFolder +
                 "; cat >restless; chmod +x restless",
             {.input = file_text(built("restless"))});
  }
  static Outcome there(const std::string& command) {
    return shell(std::string("cd ") + kFolder + "; " + command);
  }
  // The steps must print its pid.
  static std::string start(const std::string& steps, const std::string& before = "") {
    install();
    return there(before + " ./restless " + steps +
                 " >out 2>&1 </dev/null & until [ -s out ]; do usleep 10000; done; echo -n $!")
        .out;
  }
  static Outcome finish(const std::string& pid) {
    return there("touch go; while kill -0 " + pid +
                 "; do usleep 10000; done 2>/dev/null; tail -n +2 out; rm -r $PWD");
  }
  static Words tracing(Words more = {}) {
    more.insert(more.begin(),
                {"run", "-t", target(), "-e",
                 counting(std::string(kFolder) + "/restless") +
                     " global told; probe timer.ms(10) { if (!told++) println(\"live\") }"});
    return boardtap_words(more);
  }
};
ON_EACH_BOARD(Patched);

TEST_P(Patched, KeepTheirSignalsAndChildrenAndAreFollowedThroughEveryExec) {
  const Outcome outcome =
      run(counting("./restless"),
          with("./restless ignore trace spawn namespace exec drop call remap call"));
  EXPECT_THAT(outcome, Prints("ok\n7 7\n"));
  EXPECT_EQ(outcome.err, "");
}

TEST_P(Patched, MissNoCallInALibraryThatIsLoadedOverAndOver) {
  const Outcome outcome =
      run(counting("./libhop.so", "*hop"), with("sh -c './restless load 20; exit $?'"));
  EXPECT_THAT(outcome, Prints("ok\n40 40\n"));
  EXPECT_EQ(outcome.err, "");
}

TEST_P(Patched, UnwindAndNestThroughATailCall) {
  const std::string pairs = R"( global sum, names
      probe process.function("work").return { if ($number < 100 && $return != 42) sum += $number }
      probe process.function("work") { names[usymname(uaddr()), usymname(ustack(1)) =~ "call|main"] = 1 }
      probe end { println(sum, " ", ["work", 1] in names) })";
  EXPECT_THAT(run(counting("./restless") + pairs, with("./restless unwind deep")),
              Prints("ok\n108 101\n4892 1\n"));
  const std::string caller = R"( probe process.function("work") {
      if (calls == 1) println(usymname(ustack(0)), " ", usymname(ustack(1))) })";
  EXPECT_THAT(run(counting("./restless-fixed") + caller,
                  with("./restless-fixed unwind deep", {"--engine", "capture"})),
              Prints(AllOf(HasSubstr("work main\n"), HasSubstr("ok\n"), HasSubstr("108 101\n"))));
}

TEST_P(Patched, StayInTheirCallsWhileATracerComesAndGoes) {
  const std::string pid = start("block 8000");
  const Outcome outcome =
      run(R"(probe process.function("work").return {} probe timer.ms(1) { exit() })",
          {"-x", pid, "-v"});
  EXPECT_THAT(outcome, Prints(""));
  EXPECT_THAT(outcome.err,
              ContainsRegex("the longest that patching stopped a thread was [0-9]+ us"));
  EXPECT_THAT(finish(pid), Prints("ok\n"));
}

TEST_P(Patched, ComeToNoHarmInAShortStressRun) {
  const std::string programs = std::filesystem::path(built("restless")).parent_path();
  EXPECT_THAT(Job({source_path("tests/support/stress-rounds"), boardtap_words({})[0], board(),
                   programs, "1", "4"})
                  .finish(),
              Prints("ok\n"));
}

class PatchedOn32Bits : public Patched {};
ON_ONE_BOARD(PatchedOn32Bits, "armv7");

TEST_P(PatchedOn32Bits, OutliveASeccompFilterOfTheirOwnMaking) {
  const Outcome outcome = run(counting("./restless"), with("./restless confine call"));
  EXPECT_THAT(outcome, Prints("ok\n1 1\n"));
  EXPECT_THAT(outcome.err, HasSubstr("asked for seccomp"));
}

TEST_P(PatchedOn32Bits, AreProbedInEitherByteOrder) {
  for (const std::string name : {"./restless", "./restless-fixed"}) {
    EXPECT_THAT(run(R"(probe process.function("big_endian_load") {
                         println(user_int(pointer_arg(1)), int_arg(2)) })",
                    with(name + " swap")),
                Prints(AllOf(HasSubstr("71\n70\n"), HasSubstr("ok\n"))));
  }
}

TEST_P(PatchedOn32Bits, AreLetGoByAPatcherThatIsStuck) {
  install();
  Job job(tracing());
  job.wait_for_out("live\n");
  // The patcher stays with the loader, which waits to open a pipe.
  EXPECT_THAT(there("cp restless other; mkfifo pipe; LD_PRELOAD=./pipe ./restless 2>/dev/null &"
                    "until grep -q 'TracerPid:.[1-9]' /proc/$!/status; do usleep 1000; done;"
                    "./other freeze $(pidof boardtap-patch); wait; rm -r $PWD"),
              Prints("ok\nok\n"));
  EXPECT_THAT(job.finish(), FailsWith("if it keeps a program waiting for 5 s"));
  EXPECT_THAT(shell("pidof boardtap-patch boardtap-catch || true"), Prints(""));
}

class PatchedOn64Bits : public Patched {};
ON_ONE_BOARD(PatchedOn64Bits, "arm64");

TEST_P(PatchedOn64Bits, GetBackTheUprobesOfAPageThatTheyDrop) {
  const std::string pid = start("pid await ready drop await go call");
  Job job(boardtap_words({"run", "-t", target(), "-x", pid, "-e", R"(global told
      probe timer.ms(10) { if (!told++) println("live") }
      probe process.function("work") { println("hit") })"}));
  job.wait_for_out("live\n");
  there("touch ready");
  job.wait_for_err("dropped probed code of /dev/restless/restless");
  EXPECT_THAT(finish(pid), Prints("ok\n"));
  job.signal(SIGINT);
  EXPECT_THAT(job.finish(), Prints("live\nhit\n"));
}

class PatchedWithoutBpf : public Patched {};
ON_ONE_BOARD(PatchedWithoutBpf, "vendor");

TEST_P(PatchedWithoutBpf, AreCaughtAtThePathOfAFileThatIsReplaced) {
  install();
  Job job(tracing());
  job.wait_for_out("live\n");
  EXPECT_THAT(there("./restless; cp restless new; mv new restless; ./restless;"
                    "cp /bin/busybox new; mv new restless; ./restless 2>/dev/null; rm -r $PWD"),
              Prints("ok\nok\n"));
  job.signal(SIGINT);
  const Outcome outcome = job.finish();
  EXPECT_THAT(outcome, Prints("live\n2 2\n"));
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("since it has loaded another build"), Not(HasSubstr("late"))));
}

TEST_P(PatchedWithoutBpf, MayWaitLongForTheStartOfTheRun) {
  const std::string slow =
      " probe begin { for (t = gettimeofday_s(); gettimeofday_s() < t + 7;) {} }";
  EXPECT_THAT(
      run(counting("./restless") + slow, with("./restless call", {"-DMAXACTION=2000000000"})),
      Prints("ok\n2 2\n"));
}

TEST_P(PatchedWithoutBpf, HaveAPatchThatTheyDropInSilenceReported) {
  const std::string pid = start("pid await ready drop-unseen await go");
  Job job(tracing({"-x", pid}));
  job.wait_for_out("live\n");
  there("touch ready");
  job.wait_for_err("dropped or remapped probed code");
  EXPECT_THAT(finish(pid), Prints("ok\n"));
}

}  // namespace
}  // namespace boardtap::test
