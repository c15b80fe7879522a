// Names and results that are easily lost: after a process or its first thread has ended, after its
// file was replaced, and where the kernel hides its addresses.
#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

const std::string kFolder = "/dev/names";

class Names : public BoardTest {
 protected:
  ~Names() override {
    if (has_folder_) shell((pid_.empty() ? "" : "kill -9 " + pid_ + "; ") + "rm -r " + kFolder);
  }

  // As an update does it: by renaming.
  void install(const std::string& built, const std::string& name) {
    has_folder_ = true;
    const std::string line = "mkdir -p " + kFolder + "; cd " + kFolder +
                             " && cat >new && chmod +x new && mv new " + name;
    ASSERT_THAT(on_board(board(), line, {.input = file_text(program(board(), built))}), Prints(""));
  }

  // Returns once its first thread has ended.
  void serve(const std::string& name) {
    const Outcome started =
        shell("(setsid " + kFolder + "/" + name + " serve 2>/dev/null </dev/null &) | head -1");
    ASSERT_THAT(started, Prints(MatchesRegex("[0-9]+\n")));
    pid_ = started.out.substr(0, started.out.size() - 1);
  }

  Outcome boardtap(const Words& words) const {
    return run_boardtap(words, {.environment = {"DEBUGINFOD_URLS="}, .folder = host_.path()});
  }

  Scratch host_;
  std::string pid_;
  bool has_folder_ = false;
};
INSTANTIATE_TEST_SUITE_P(, Names, testing::Values("armv7", "arm64", "vendor"),
                         [](const auto& each) { return each.param; });

TEST_P(Names, OfKeptBacktracesAreWholeAndEachProgramsOwn) {
  const Outcome outcome = run(
      R"(global stacks, texts, last, addresses
      probe process("./unmarked").function("work"), process("./rebuilt").function("other_work") {
        stacks[ucallers(0)]++
        if (execname() == "rebuilt") next
        last[tid()] = ubacktrace()
        texts[execname() . "\n" . sprint_ubacktrace()]++
      }
      probe process("./unmarked").function("main") { addresses[uaddr()]++ }
      function count(text, part) { return (strlen(text) - strlen(str_replace(text, part, ""))) / strlen(part) }
      probe end {
        foreach (stack in stacks) print(sprint_usyms(stack))
        foreach (text in texts) println(count(sprintf("%s", text), "descend+"))
        foreach (thread in last) {
          println(count(sprint_usyms(last[thread]), "descend+"))
          for (word = tokenize(last[thread], " "); word != ""; word = tokenize(" "))
            n += usymname(strtol(word, 16)) == "descend"
        }
        foreach (address in addresses) println(n, " ", usymname(address))
      })",
      {"--push", program(board(), "unmarked"), "--push", program(board(), "rebuilt"), "-c",
       "./unmarked deep; ./rebuilt deep"});
  EXPECT_THAT(outcome, Prints(MatchesRegex("work.0x0 .*/unmarked.\nother_work.0x0 .*/rebuilt.\n"
                                           "60\n60\n60 main\n")));
}

TEST_P(Names, OfResultTypesDecideReturnval) {
  const std::string script = R"(global block
      probe process.function("give_*").return { printf("%d ", returnval()) }
      probe process.library("libc").function("malloc").return { block = returnval() }
      probe process.library("libc").function("free") { if (block) printf("%d ", pointer_arg(1) == block) }
      probe process.library("libc").function("open").return { println(returnval()) })";
  const auto check = [&](const std::string& code) {
    EXPECT_THAT(run(script, {"--push", program(code, "lasting"), "-c", "./lasting results"}),
                Prints("3056600592 -1 4294967294 -2 -3 -4294967298 1 -1\n"));
  };
  check(board());
  if (board() == "arm64") check("armv7");
  EXPECT_THAT(run(R"(probe kernel.function("do_filp_open").return {
                       if (pid() == target() && returnval() != $return) println(returnval()) }
                     probe kernel.function("do_sys_openat2").return {
                       if (pid() == target() && returnval() != $return) println("wrong") })",
                  {"-c", "sh -c ': </proc/version; test -e /no 2>/dev/null </no; true'"}),
              Prints(MatchesRegex(board() == "arm64" ? "" : "(-2\n)+")));
}

// The daemon's first thread has ended, and its file has been replaced by another build.
TEST_P(Names, OfADaemonComeFromWhatItHasMapped) {
  install("unmarked", "daemon");
  serve("daemon");
  install("rebuilt", "daemon");
  ASSERT_THAT(boardtap({"profile", "-t", target(), "-g", "-p", pid_, "-T", "1", "-o", "p.btr"}),
              Prints(""));
  EXPECT_THAT(boardtap({"export", "-f", "folded", "-o", "-", "p.btr"}),
              Prints(AllOf(HasSubstr("serve;work "), Not(HasSubstr("other_work")))));
  EXPECT_THAT(boardtap({"syscalls", "-t", target(), "-p", pid_, "-e", "getppid", "-T", "1"}),
              Prints(HasSubstr("getppid()")));
  const std::string names = R"( { if (pid() == target()) { print_ubacktrace_brief(); exit() } })";
  EXPECT_THAT(run("probe syscall.getppid" + names, {"-x", pid_}), Prints(HasSubstr(" serve+")));
  for (const std::string& point :
       {std::string("process"), "process(" + pid_ + ")", "process(\"" + kFolder + "/daemon\")"}) {
    EXPECT_THAT(run(("probe " + point).append(".function(\"work\")").append(names),
                    {"-x", pid_, "-T", "60"}),
                Prints(ContainsRegex("^ work.0x0\n serve.0x")))
        << point;
  }
}

class Updates : public Names {};
ON_ONE_BOARD(Updates, "arm64");

TEST_P(Updates, OfTheSameBuildAreProbedAndOfAnotherAreReported) {
  const std::string script = "global n; probe process(\"" + kFolder + R"(/app").function("work") {
      n++ } probe end { println(n) })";
  // A new file is held once the watch has it open. A writer of a probed one waits by itself.
  const std::string first = "watched() { until ls -l /proc/[0-9]*/fd 2>/dev/null | grep -q '" +
                            kFolder + "/app$'; do sleep 0.1; done; }; cd " + kFolder + "; ./app; ";
  install("rebuilt", "other");
  for (const char* engine : {"kernel", "capture"}) {
    install("lasting", "app");
    const auto after = [&](const std::string& updates) {
      return run(script, {"--engine", engine, "-T", "60", "-c", first + updates});
    };
    const Outcome same =
        after("cp app new; mv new app; watched; ./app; cat app >new; cat new >app; ./app");
    EXPECT_THAT(same, Prints("30\n")) << engine;
    EXPECT_EQ(same.err, "") << engine;
    // This one is written into the probed inode, and must not get the probes of the earlier build.
    const Outcome overwritten = after("cat other >app; ./app deep && echo ran");
    EXPECT_THAT(overwritten, FailsWith("replaced by another build")) << engine;
    EXPECT_EQ(overwritten.out, "ran\n10\n") << engine;
  }
}

TEST_P(Updates, LeaveOutAnEarlierBuildThatTheScriptDoesNotFit) {
  install("rebuilt", "app");
  serve("app");
  install("lasting", "app");
  const std::string script =
      "probe process(\"" + kFolder +
      "/app\").function(\"*work\") { println($rounds) } probe begin { exit() }";
  const Outcome everywhere = run(script);
  EXPECT_THAT(everywhere, Prints(""));
  EXPECT_THAT(everywhere.err, HasSubstr("has been replaced, and is not probed"));
  const Outcome in_kthreadd = run(script, {"-x", "2"});
  EXPECT_THAT(in_kthreadd, Prints(""));
  EXPECT_EQ(in_kthreadd.err, "");
}

class HiddenAddresses : public Names {
 protected:
  HiddenAddresses() : before_(shell("cat " + kSetting + "; echo 2 >" + kSetting).out) {}
  ~HiddenAddresses() override { shell("echo '" + before_ + "' >" + kSetting); }

  const std::string kSetting = "/proc/sys/kernel/kptr_restrict";
  std::string before_;
};
ON_EACH_BOARD(HiddenAddresses);

TEST_P(HiddenAddresses, StillHaveNamesAndStayHidden) {
  EXPECT_THAT(run(R"(global stacks
      probe kernel.function("version_proc_show") { stacks[backtrace()]++ }
      probe end { foreach (stack in stacks) print(sprint_syms(stack)) })",
                  {"-c", "grep -q Linux /proc/version; cat " + kSetting}),
              Prints(MatchesRegex("2\nversion_proc_show.*vfs_read.*(el0t_64_sync|ret_fast_syscall|"
                                  "__sys_trace_return)[^\n]*\n")));
  ASSERT_THAT(boardtap({"profile", "-t", target(), "-o", "p.btr", "-c",
                        "dd if=/dev/urandom of=/dev/null bs=64k count=100"}),
              Prints(""));
  EXPECT_THAT(boardtap({"report", "p.btr"}), Prints(HasSubstr("chacha")));
  EXPECT_THAT(shell("cat " + kSetting), Prints("2\n"));
}

}  // namespace
}  // namespace boardtap::test
