// A short pass over every subcommand, on the one emulated board that BOARDTAP_BOARD names.
// BOARDTAP_VMLINUX gives the vmlinux of a kernel that is the user's own.
#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "link/emulated/image.h"
#include "support/board.h"
#include "support/random_script.h"
#include "support/readers.h"
#include "support/script_case.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

class Subcommands : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(spec_, "") << "set BOARDTAP_BOARD, for example to armv7-rt"; }

  // boardtap SUBCOMMAND -t qemu:BOARD [-r VMLINUX] WORDS... MORE...
  Outcome boardtap(const std::string& subcommand, const Words& words,
                   const Words& more = {}) const {
    Words all{subcommand, "-t", target_};
    for (const Words& part : {kernel_options(), words, more}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return run_boardtap(all);
  }
  Words kernel_options() const { return vmlinux_.empty() ? Words{} : Words{"-r", vmlinux_}; }

  Words command(const std::string& name, const std::string& arguments) const {
    return {"--push", program(cpu_, name), "-c", "./" + name + " " + arguments};
  }

  void check_case(const std::string& name, Words options = {}) const {
    for (const std::string& word : kernel_options()) options.push_back(word);
    ScriptCase{name, cpu_, target_}.check(options);
  }

  // A folder with the kernel's vmlinux and .config.
  std::string kernel_tree() const {
    if (!vmlinux_.empty()) return vmlinux_;
    const std::string name = spec_.substr(0, spec_.find(','));
    const link::Options options{.boards = source_path("boards")};
    const fs::path image = link::make_image(name, options);
    fs::create_symlink(link::find_vmlinux(name, image, true, options).value_or(""),
                       path("vmlinux"));
    fs::copy(image / "config", path(".config"));
    return scratch_.path();
  }

  std::string path(const std::string& name) const { return scratch_.path() + "/" + name; }

  const std::string spec_ = variable("BOARDTAP_BOARD");
  const std::string vmlinux_ = variable("BOARDTAP_VMLINUX");
  const std::string target_ = "qemu:" + spec_;
  const std::string cpu_ = spec_.starts_with("arm64") ? "arm64" : "armv7";
  const Scratch scratch_;
};

constexpr const char* kOneLiner = R"(probe vfs.read { printf("read performed\n"); exit() })";

TEST_F(Subcommands, RunTheOneLiner) {
  EXPECT_THAT(boardtap("run", {"-e", kOneLiner, "-c", "grep -q Linux /proc/version"}),
              Prints("read performed\n"));
}

TEST_F(Subcommands, RunInTheKernel) { check_case("kernel-variables", {"--engine", "kernel"}); }
TEST_F(Subcommands, RunSplit) { check_case("kernel-variables", {"--engine", "split"}); }
TEST_F(Subcommands, RunOnCaptures) { check_case("kernel-variables", {"--engine", "capture"}); }
TEST_F(Subcommands, RunAReturnProbe) { check_case("kernel-return"); }
TEST_F(Subcommands, RunSystemCallProbes) { check_case("library-syscalls"); }

// Kernels show a failed read in different ways.
TEST_F(Subcommands, CapturesTellAFailedReadFromAValue) {
  const char* script = R"(probe kernel.function("vfs_write") {
      if (pid() != target()) next
      try { printf("%x ", user_uint32_error($buf)) } catch { print("fault ") } })";
  EXPECT_THAT(boardtap("run", {"--engine", "capture", "-e", script}, command("buffers", "numbers")),
              Prints("7 fault a5a5a5a5 5a5a5a5a fault 78787878 0 "));
}

// Before Linux 5.1, a BPF program is not told that its record was dropped.
TEST_F(Subcommands, DeliveredPlusLostIsMade) {
  const char* script = R"(global n
      probe kernel.function("vfs_write") {
        if (pid() != target()) next
        if (++n < 20) for (i = 0; i < 20000; i++) {}
      }
      probe end { print(20000 - n) })";
  const Outcome outcome = boardtap("run", {"-e", script, "-s", "16K", "-DMAXACTION=10000000"},
                                   command("events", "writes 4 5000"));
  EXPECT_THAT(outcome, FailsWith("lost " + outcome.out + " hits"));
}

TEST_F(Subcommands, CapturedRandomHandlersPrintWhatTheVmDoes) {
  const RandomScript script = random_script(100, Handlers::ForCapture);
  const Words limits{"-w", "-DMAXACTION=1000000", "-DMAXSTRINGLEN=256"};
  Words options = command("events", "writes 1 " + std::to_string(RandomScript::kHits));
  options.insert(options.end(), limits.begin(), limits.end());
  EXPECT_THAT(
      boardtap("run", {"-e", script.probed, "--engine", "capture", "--suppress-handler-errors"},
               options),
      Prints(run_script("local", script.reference, limits).out));
}

// Before Linux 5.17, the kernel's own count may leave these out.
TEST_F(Subcommands, ReturnsThatFindNoSlotAreCounted) {
  const char* script = R"(global entries, returns
      probe kernel.function("hrtimer_nanosleep") { if (execname() == "sleep") entries++ }
      probe kernel.function("hrtimer_nanosleep").return.maxactive(1) {
        if (execname() == "sleep") returns++
      }
      probe end { print(entries - returns) })";
  // Twelve are more than any kernel's own choice of slots. They are woken only once all sleep.
  const char* sleepers = R"(for i in $(seq 12); do sleep 1000 & all="$all $!"; done
      for p in $all; do until grep -q '(sleep) S' /proc/$p/stat; do :; done; done; kill $all; wait)";
  const Outcome outcome = boardtap("run", {"-e", script, "-c", sleepers});
  ASSERT_THAT(outcome, Prints(testing::AnyOf("11", "10", "2")));
  EXPECT_THAT(outcome.err, HasSubstr("the kernel missed " + outcome.out + " hits"));
}

TEST_F(Subcommands, RunUserProbes) {
  const char* script = R"(
      probe process.function("describe") { println(user_string($shape->next->name)) }
      probe process.function("calc_sum").return { println($from, " ", $return) })";
  EXPECT_THAT(boardtap("run", {"-e", script}, command("workload", "calls")),
              Prints("0 4950\n1 4950\n2 4949\ntail\n"));
}

TEST_F(Subcommands, RunAReadyTool) {
  EXPECT_THAT(boardtap("run", {"opensnoop"}, command("workload", "io")),
              Prints(ContainsRegex(" workload +3 +\"/dev/zero\"\n"
                                   " +[0-9]+ workload +4 +\"/dev/null\"\n"
                                   " +[0-9]+ workload +ENOENT +\"/no/such/file\"\n")));
}

TEST_F(Subcommands, Syscalls) {
  EXPECT_THAT(boardtap("syscalls", command("workload", "io")),
              Prints(AllOf(HasSubstr(R"( write(4, "alpha beta", 10) = 10 )"),
                           HasSubstr(", 77, 4886718345) = 77 "),
                           ContainsRegex(R"("/no/such/file", O_RDONLY[|A-Z_]*\) = -1 ENOENT)"),
                           HasSubstr(" exit_group(0) = ?\n"))));
}

TEST_F(Subcommands, List) {
  EXPECT_THAT(boardtap("list", {"-L", R"(kernel.function("vfs_read"))"}),
              Prints(AllOf(HasSubstr("vfs_read@fs/read_write.c:"), HasSubstr("$count:size_t"))));
  EXPECT_THAT(boardtap("list", {"-L", R"(kernel.trace("sched_switch"))"}),
              Prints(HasSubstr("$next:struct task_struct")));
}

TEST_F(Subcommands, RecordReportAndExport) {
  const std::string file = path("io.btr");
  ASSERT_THAT(boardtap("record", {"-o", file, "-e", "scheduling,interrupts,syscalls"},
                       command("workload", "io")),
              Prints(""));
  const Row writes{{"name", "write"}, {"count", "2"}, {"errors", "0"}};
  EXPECT_THAT(report_rows(file, "syscall", {"-s", "syscalls", "-p", "workload"}),
              testing::Contains(testing::IsSupersetOf(writes)));
  expect_exports_agree(file);
}

TEST_F(Subcommands, ProfileWithStacks) {
  const std::string file = path("profile.btr");
  ASSERT_THAT(boardtap("profile", {"-o", file, "-g", "-F", "499"},
                       command("stacks", "yield shallow reads")),
              Prints(""));
  EXPECT_THAT(run_boardtap({"export", "-f", "folded", "-o", "-", file}),
              Prints(AllOf(ContainsRegex(";main;(recurse;){6}busy;spin "),
                           ContainsRegex(";main;reads;[^\n]*;vfs_read[^\n]*;read_(iter_)?zero"))));
}

TEST_F(Subcommands, Doctor) {
  const Outcome found = boardtap("doctor", {"--json"});
  EXPECT_THAT(found, Prints(HasSubstr(R"("detail":"one fired")")));
  const char* query = R"([.abilities[] | select(.state == "missing").name] - $old | join(" "))";
  const char* of_old_kernels = vmlinux_.empty() ? "[]" : R"(["newer-bpf", "bpf-jit"])";
  // QEMU gives a 32-bit kernel no PMU.
  EXPECT_THAT(
      Job({"jq", "-j", "--argjson", "old", of_old_kernels, query}, {.input = found.out}).finish(),
      Prints(cpu_ == "arm64" ? "" : "pmu"))
      << found;
}

TEST_F(Subcommands, BuildAFileThatNeedsNoHost) {
  const char* script = R"(global n
      probe kernel.function("vfs_write") { if (pid() == target() && $count == 7) n++ }
      probe end { println(n) })";
  ASSERT_THAT(run_boardtap({"build", "-r", kernel_tree(), "-m", "built", "-e", script},
                           {.folder = scratch_.path()}),
              Prints("built\n"));
  EXPECT_THAT(on_board(spec_,
                       "cd /dev; cat >built; chmod +x built; trap 'rm built' EXIT; "
                       "./built -c 'dd if=/dev/zero of=/dev/null bs=7 count=300'",
                       {.input = file_text(path("built"))}),
              Prints("300\n"));
}

// What a killed agent would leave, and all that the tests above may have.
TEST_F(Subcommands, Clean) {
  const std::string enter = "cd /sys/kernel/debug/tracing && ";
  ASSERT_THAT(on_board(spec_, enter + "echo 'p:boardtap/bt4000000_0 vfs_write' >>kprobe_events"),
              Prints(""));
  EXPECT_THAT(run_boardtap({"clean", "-t", target_}), Prints(""));
  EXPECT_THAT(on_board(spec_, enter + "cat kprobe_events uprobe_events && ls instances /tmp /dev"),
              Prints(AllOf(HasSubstr("null"), Not(HasSubstr("boardtap")))));
}

}  // namespace
}  // namespace boardtap::test
