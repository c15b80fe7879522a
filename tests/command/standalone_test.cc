// Standalone files for this machine, the name stap, and what doctor reads in a configuration.
#include <csignal>
#include <filesystem>
#include <sstream>

#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Standalone : public testing::Test {
 protected:
  Outcome here(const Words& words, const std::string& input = "") const {
    return Job(words, {.input = input, .folder = folder_.path()}).finish();
  }
  Outcome shell(const std::string& line) const { return here({"sh", "-c", line}); }
  void build(const std::string& script) const {
    ASSERT_THAT(here(boardtap_words({"build", "-e", script})), Prints("tracer\n"));
  }
  Outcome stap(Words words) const {
    words.insert(words.begin(), build_path("stap"));
    return here(words);
  }
  std::string path(const std::string& name) const { return folder_.path() + "/" + name; }

  Scratch folder_;
};

TEST_F(Standalone, TakesGlobalsAndRefusesBadOnes) {
  build(R"(global n = 3, s = "a", all; probe oneshot { all[n] = s; printf("%d %s", n, all[n]) })");
  EXPECT_THAT(here({"./tracer"}), Prints("3 a"));
  EXPECT_THAT(here({"./tracer", "n=-0x10", "-w", "s=b $c='"}), Prints("-16 b $c='"));
  EXPECT_THAT(here({"./tracer", "n=1x"}), FailsWith("'n' is a number"));
  EXPECT_THAT(here({"./tracer", "n=18446744073709551616"}), FailsWith("'n' is a number"));
  EXPECT_THAT(here({"./tracer", "s=" + std::string(600, 'x')}), FailsWith("-DMAXSTRINGLEN=601"));
  EXPECT_THAT(here({"./tracer", "all=1"}), FailsWith("these can be set: n, s"));
  EXPECT_THAT(here({"./tracer", "7"}), FailsWith("fixed when it is built"));
  EXPECT_THAT(here({"./tracer", "-T", "0"}), FailsWith("-T takes a positive number"));
  EXPECT_THAT(here({"./tracer", "-L"}), FailsWith("unknown option '-L'"));
  EXPECT_THAT(here({"./tracer", "-c", "true", "-x", "1"}), FailsWith("give one"));
  EXPECT_THAT(here({"./tracer", "--help"}), Prints(HasSubstr("Globals: n, s")));
}

TEST_F(Standalone, AnErrorReadsAsItDoesWithAHost) {
  folder_.write("halve.stp", "global by\nprobe begin {\n  println(8 / by)\n  by++\n}\n");
  ASSERT_THAT(here(boardtap_words({"build", "halve.stp"})), Prints("halve\n"));
  const Outcome alone = here({"./halve"});
  EXPECT_THAT(alone, FailsWith("halve.stp:3:"));
  EXPECT_EQ(alone.err, here(boardtap_words({"run", "halve.stp"})).err);
}

TEST_F(Standalone, EndsWithItsCommandItsTimeOrASignal) {
  build(R"(probe begin { println(target() != 0) } probe end { print("end") })");
  folder_.write("note", "here\n");
  EXPECT_THAT(here({"./tracer", "-c", "cat note"}), Prints("1\nhere\nend"));
  EXPECT_THAT(here({"./tracer", "-c", "false"}), FailsWith("exited with status 1"));
  EXPECT_THAT(here({"./tracer", "-c", "kill -SEGV $PPID; sleep 600"}),
              testing::AllOf(FailsWith("has died of signal 11"), FailsWith("at pc 0x")));
  EXPECT_THAT(here({"./tracer", "-x", "1", "-T", "0.01", "-o", "out%%"}), Prints(""));
  EXPECT_EQ(file_text(path("out%")), "1\nend");
  Job job({path("tracer")});
  job.wait_for_out("0\n");
  job.signal(SIGINT);
  EXPECT_THAT(job.finish(), Prints("0\nend"));
}

TEST_F(Standalone, GoesIntoTheBackgroundAndKeepsItsMessages) {
  build(R"(probe end { warn("late"); print("end") })");
  EXPECT_THAT(shell(R"sh(pid=$(./tracer -D -o out) && kill $pid &&
                         until [ -s out ]; do sleep 0.05; done; cat out out.log)sh"),
              Prints(StartsWith("endwarning: late")));
  EXPECT_THAT(here({"./tracer", "-D", "-o", "no/out"}), FailsWith("cannot write 'no/out'"));
}

TEST_F(Standalone, KeepsTheLastFilesOfWholeLines) {
  build(R"(probe oneshot { for (i = 0; i < 35; i++) printf("%099d\n", i) })");
  ASSERT_THAT(here({"./tracer", "-o", "out", "-S", "1K,2"}), Prints(""));
  EXPECT_THAT(shell("echo out*; cat out.2 out.3 | sed -n '1s/^0*//p;$='"),
              Prints("out.2 out.3\n20\n15\n"));
}

TEST_F(Standalone, ReadsItsInputAndCarriesFiles) {
  folder_.write("data", std::string(70000, 'x'));
  ASSERT_THAT(here(boardtap_words(
                  {"build", "-e", "probe input.line { print(line); exit() }", "--push", "data"})),
              Prints("tracer\n"));
  fs::remove(path("data"));
  EXPECT_THAT(here({"./tracer"}, "typed\n"), Prints("typed\n"));
  EXPECT_THAT(here({"./tracer", "-c", "wc -c data"}), Prints("70000 data\n"));
  EXPECT_THAT(shell("ls"), Prints("tracer\n"));
}

TEST_F(Standalone, ADamagedFileSaysSo) {
  build("probe oneshot { print(1) }");
  std::string bytes = file_text(path("tracer"));
  folder_.write("tracer", bytes.substr(0, bytes.size() - 1));
  EXPECT_THAT(here({"./tracer"}), FailsWith("damaged or cut short"));
  bytes[bytes.size() - 40] ^= 1;
  folder_.write("tracer", bytes);
  EXPECT_THAT(here({"./tracer"}), FailsWith("damaged or cut short"));
}

TEST_F(Standalone, BuildDestroysNothingAndSaysWhatItLacks) {
  folder_.write("app", "mine");
  folder_.write("app.stp", "probe oneshot { print(1) }");
  EXPECT_THAT(here(boardtap_words({"build", "app.stp"})), FailsWith("name another with -m"));
  EXPECT_EQ(file_text(path("app")), "mine");
  EXPECT_THAT(here(boardtap_words({"build", "-a", "arm", "-e", "probe vfs.read { exit() }"})),
              FailsWith("with -r"));
  EXPECT_THAT(here(boardtap_words({"build", "record", "-a", "arm"})), FailsWith("with -r"));
  EXPECT_FALSE(fs::exists(path("tracer")));
}

TEST_F(Standalone, StapTakesSystemTapsOptions) {
  const std::string script = "global g probe oneshot { print(g + $1) }";
  EXPECT_THAT(stap({"-vu", "--ldd", "-d", "kernel", "--color=never", "-Gg=2", "-e", script, "5"}),
              Prints("7"));
  const Outcome timed = stap({"-t", "-e", script, "--", "-5"});
  EXPECT_THAT(timed, Prints("-5"));
  EXPECT_THAT(timed.err, HasSubstr("-t has no effect"));
  EXPECT_THAT(stap({"-l", "begin"}), Prints("begin\n"));
  EXPECT_THAT(stap({"--use-server", "-e", script}), FailsWith("nothing like stap's --use-server"));
  EXPECT_THAT(stap({"--nonsense"}), FailsWith("unknown option '--nonsense'"));

  EXPECT_THAT(stap({"-B", "CROSS_COMPILE=x-", "-e", script, "1"}), FailsWith("give -a or -r"));
  EXPECT_THAT(stap({"-m", "kept", "-e", script, "3"}), Prints("3"));
  EXPECT_THAT(here({"./kept"}), Prints("3"));
  const Outcome built = stap({"-p4", "-e", script, "1"});
  ASSERT_THAT(built, Prints(StartsWith("stap_")));
  EXPECT_THAT(shell("./stap_* g=8"), Prints("9"));
}

TEST_F(Standalone, ATranscriptOfFormat1IsStillRead) {
  const std::string whole = source_path("tests/recordings/transcript-1.btr");
  const Outcome report = run_boardtap({"report", whole});
  EXPECT_THAT(report, Prints(AllOf(HasSubstr("sched_process_exec"), HasSubstr("marked"))));
  EXPECT_EQ(report.err, "");
  std::string bytes = file_text(whole);
  EXPECT_THAT(
      run_boardtap({"report", folder_.write("cut.btr", bytes.substr(0, bytes.size() - 9))}).err,
      HasSubstr("cut short"));
  EXPECT_THAT(run_boardtap({"report", folder_.write("cut.btr", bytes.substr(0, 400))}),
              FailsWith("before its first event"));
  bytes[bytes.size() - 100] ^= 1;
  EXPECT_THAT(run_boardtap({"report", folder_.write("bad.btr", bytes)}).err, HasSubstr("damaged"));
}

TEST(Doctor, ItsFragmentMendsAConfiguration) {
  const Scratch tree;
  const std::string config =
      "CONFIG_ARM=y\nCONFIG_SYSFS=y\nCONFIG_MODULES=y\n# CONFIG_KPROBES is not set\n"
      "CONFIG_DEBUG_INFO=y\nCONFIG_DEBUG_INFO_REDUCED=y\n"
      "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY=y\n";
  tree.write(".config", config);
  const Outcome text = run_boardtap({"doctor", "-r", tree.path()});
  EXPECT_EQ(text.status, 1);
  EXPECT_THAT(text.out, AllOf(HasSubstr("missing  kprobes"), HasSubstr("set: CONFIG_KPROBES=y"),
                              HasSubstr("missing  no-lockdown"), HasSubstr("works    sysfs")));
  const Outcome fragment = run_boardtap({"doctor", "-r", tree.path(), "--fragment"});
  EXPECT_THAT(fragment, Prints(AllOf(HasSubstr("CONFIG_KPROBE_EVENTS=y\n"),
                                     HasSubstr("# CONFIG_DEBUG_INFO_REDUCED is not set\n"),
                                     Not(HasSubstr("CONFIG_MODULES")), Not(HasSubstr("DWARF")))));

  const std::string mended = tree.write("mended", "CONFIG_ARM=y\nCONFIG_SYSFS=y\n" + fragment.out);
  const Outcome json = run_boardtap({"doctor", "-r", mended, "--json"});
  EXPECT_EQ(json.status, 0);
  EXPECT_THAT(Job({"jq", "-c", R"([.ready, (.abilities[] | select(.name == "bpf").state)])"},
                  {.input = json.out})
                  .finish(),
              Prints("[true,\"works\"]\n"));
  EXPECT_THAT(run_boardtap({"doctor", "-r", tree.write("apart/words", "hello")}),
              FailsWith("is not a vmlinux"));
}

Outcome complete(const std::string& line) {
  return Job({"bash", "-c",
              R"(source "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _boardtap; echo "${COMPREPLY[*]}")",
              source_path("packaging/completion.bash"), build_path("boardtap") + " " + line})
      .finish();
}

TEST(Packaging, BashCompletesSubcommandsOptionsToolsAndBoards) {
  EXPECT_THAT(complete("doc"), Prints("doctor\n"));
  EXPECT_THAT(complete("doctor --fr"), Prints("--fragment\n"));
  EXPECT_THAT(complete("build record --fli"), Prints("--flight\n"));
  EXPECT_THAT(complete("run opensn"), Prints("opensnoop\n"));
  EXPECT_THAT(complete("run -t qemu:ven"), Prints("vendor\n"));
  EXPECT_THAT(complete("export --format perfe"), Prints("perfetto\n"));
}

TEST(Packaging, TheManualPageHasEverySubcommand) {
  const Outcome page =
      Job({"groff", "-man", "-ww", "-Tascii", "-P-cbou", source_path("packaging/boardtap.1")})
          .finish();
  EXPECT_EQ(page.err, "");
  std::istringstream names(complete("").out);
  int count = 0;
  for (std::string name; names >> name; count++) {
    EXPECT_THAT(page.out, testing::ContainsRegex("\n +" + name + "(\n| +[A-Z])"));
  }
  EXPECT_GE(count, 10);
}

}  // namespace
}  // namespace boardtap::test
