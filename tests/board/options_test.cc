// The options of `boardtap run` that concern a board, its login and its kernel.
#include <filesystem>

#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

const std::string kFirstRead =
    R"(probe kernel.function("vfs_read") { if (pid() == target()) { print("read"); exit() } })";
const std::string kNothing = "probe begin { exit() }";

class Options : public BoardTest {
 protected:
  static bool wide() { return board() == "arm64"; }
  static std::string architecture() { return wide() ? "arm64" : "arm"; }

  // A build tree whose kernel has the board's CPU and one function, and is not the board's.
  static void build_other_kernel(const Scratch& tree) {
    tree.write(".config", "CONFIG_ODD=m\n");
    tree.write("main.c",
               "void _stext(void) {} int only_here(int n) { return n; } void _etext(void) {}"
               "const char linux_banner[] = \"Linux version 9.9.9 (a@b) #1\\n\";");
    Job compiler({wide() ? "aarch64-linux-gnu-gcc" : "arm-linux-gnueabihf-gcc", "-g", "-static",
                  "-nostdlib", "-Wl,--build-id,-e,_stext", "main.c", "-o", "vmlinux"},
                 {.folder = tree.path()});
    ASSERT_THAT(compiler.finish(), Prints(""));
  }
};
ON_EACH_BOARD(Options);

class OptionsAnywhere : public Options {};
ON_ONE_BOARD(OptionsAnywhere, "arm64");

TEST_P(OptionsAnywhere, WithoutTakesAFeatureFromTheKernel) {
  const std::string script = "probe vfs.read { print(ppid()) }";
  EXPECT_THAT(run(script, {"-p4"}), Prints(""));
  EXPECT_THAT(run(script, {"-p4", "--without=map-values,event-programs"}),
              FailsWith("needs Linux 4.9"));
}

TEST_P(OptionsAnywhere, ExplainShowsThePlacementThatEngineForces) {
  const Outcome usual = run(kFirstRead, {"--explain", "-s64K", "-c", "grep -q x /proc/version"});
  EXPECT_THAT(usual, Prints("read"));
  EXPECT_THAT(usual.err, AllOf(HasSubstr("vfs_read"), HasSubstr(": kernel, wholly as BPF")));
  const Outcome split =
      run(kFirstRead, {"--explain", "--engine", "split", "-c", "grep -q x /proc/version"});
  EXPECT_THAT(split, Prints("read"));
  EXPECT_THAT(split.err, HasSubstr(": split: "));
}

TEST_P(Options, TheArchitectureMustBeTheBoards) {
  EXPECT_THAT(run(kNothing, {"-a", architecture()}), Prints(""));
  EXPECT_THAT(run(kNothing, {"-a", wide() ? "arm" : "arm64"}), FailsWith("contradicts the target"));
}

TEST_P(Options, ConditionalsSeeTheBoard) {
  const std::string release = shell("uname -r | tr -d '\n'").out;
  EXPECT_THAT(run("probe oneshot { print(%( CONFIG_KPROBES == \"y\" && arch == \"" +
                  architecture() + "\" && kernel_vr == \"" + release + "\" %? 1 %: 0 %)) }"),
              Prints("1"));
}

TEST_P(OptionsAnywhere, A32BitPersonalityHidesNothing) {
  const std::string login = "exec:'" + build_path("boardtap") + "' board shell " + board();
  EXPECT_THAT(run_script(login + " linux32 sh", kNothing, {"-a", architecture()}), Prints(""));
}

TEST_P(Options, AnotherKernelsVmlinuxIsRefused) {
  const Scratch tree;
  build_other_kernel(tree);
  EXPECT_THAT(
      run(kFirstRead, {"-r", tree.path() + "/vmlinux"}),
      AllOf(FailsWith("is not the kernel that the board is running"), FailsWith("build id")));
}

TEST_P(OptionsAnywhere, AZImageIsNoVmlinux) {
  const Scratch scratch;
  std::string image(4096, '\0');
  image.replace(0x24, 4, "\x18\x28\x6f\x01");
  EXPECT_THAT(run(kFirstRead, {"-r", scratch.write("kernel", image)}), FailsWith("zImage"));
}

TEST_P(Options, ABuildTreeOrASysrootStandsInForTheBoard) {
  const Scratch tree;
  build_other_kernel(tree);
  const std::string point = R"(kernel.function("only_*"))";
  const auto listed = Prints(AllOf(StartsWith("kernel.function(\"only_here"), HasSubstr("$n:int")));
  EXPECT_THAT(run_boardtap({"list", "-r", tree.path(), "-L", point}), listed);
  EXPECT_THAT(run_boardtap({"run", "-p1", "-r", tree.path(), "-e",
                            R"(probe begin { print(%( CONFIG_ODD == "m" %? 1111 %: 2222 %)) })"}),
              Prints(HasSubstr("1111")));

  std::filesystem::create_directory(tree.path() + "/boot");
  std::filesystem::rename(tree.path() + "/vmlinux", tree.path() + "/boot/vmlinux-9.9.9");
  EXPECT_THAT(run_boardtap({"run", "-r", "9.9.9", "--sysroot", tree.path(), "-L", point}), listed);
}

TEST_P(OptionsAnywhere, ListAsksTheBoard) {
  EXPECT_THAT(run_boardtap({"list", "-t", target(), R"(kernel.function("vfs_rea?"))"}),
              Prints(StartsWith("kernel.function(\"vfs_read")));
}

TEST_P(Options, TheHostNamesAddressesDuringARun) {
  const std::string address = shell("grep ' vfs_read$' /proc/kallsyms | cut -d' ' -f1").out;
  EXPECT_THAT(run("probe oneshot { printdln(\" \", symname(0x" + address + " + 8), symname(16)) }"),
              Prints("vfs_read 0x10\n"));
}

TEST_P(OptionsAnywhere, AProcessOnTheBoardCanBeTheTarget) {
  EXPECT_THAT(run("probe oneshot { print(target()) }", {"-x", "1"}), Prints("1"));
}

TEST_P(OptionsAnywhere, TheAgentDoesNotReadFromASilentCommand) {
  const std::string count = R"(global n
      probe vfs.read { if (pid() == stp_pid() && bytes_to_read == 16384) n <<< 1 }
      probe end { print(@count(n) <= 2) })";  // The end of each of its two streams.
  EXPECT_THAT(run(count, {"-c", "sleep 0.5"}), Prints("1"));
}

TEST_P(OptionsAnywhere, PushedFilesArriveWhole) {
  const std::string file = build_path("agents/agent-arm64");
  const std::string sum = Job({"sha256sum"}, {.input = file_text(file)}).finish().out;
  EXPECT_THAT(run("probe end {}", {"-w", "--push", file, "-c", "sha256sum <agent-arm64"}),
              Prints(sum));
}

}  // namespace
}  // namespace boardtap::test
