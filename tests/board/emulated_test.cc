// The emulated boards themselves, and `boardtap board`.
#include <poll.h>

#include <csignal>
#include <filesystem>

#include "base/file.h"
#include "base/parse.h"
#include "link/emulated/image.h"
#include "link/wait.h"
#include "recording/reader.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Outcome run_runtime(const std::string& board, const std::string& built_for) {
  return on_board(board, "f=$(mktemp); cat >$f; chmod +x $f; $f; rm $f",
                  {.input = file_text(program(built_for, "runtime"))});
}

class Emulated : public BoardTest {};
ON_EACH_BOARD(Emulated);

TEST_P(Emulated, RunsDynamicallyLinkedPrograms) {
  EXPECT_THAT(run_runtime(board(), board()), Prints(board() == "arm64" ? "8\n" : "4\n"));
  EXPECT_THAT(run_runtime(board(), "armv7"), Prints("4\n"));
}

TEST_P(Emulated, ShellPassesOnStreamsAndStatus) {
  const Outcome outcome = on_board(board(), "nproc; cat >&2; exit 7", {.input = "in\n"});
  EXPECT_EQ(outcome.out, "2\n");
  EXPECT_THAT(outcome.err, testing::EndsWith("in\n"));
  EXPECT_EQ(outcome.status, 7);
}

TEST_P(Emulated, ShellKeepsSeveralWordsApart) {
  EXPECT_THAT(
      run_boardtap({"board", "shell", board(), "printf", "[%s]", "a b", "$HOME'", "--help"}),
      Prints("[a b][$HOME'][--help]"));
}

class EmulatedWithJumpLabels : public BoardTest {};
INSTANTIATE_TEST_SUITE_P(, EmulatedWithJumpLabels, testing::Values("armv7", "arm64"),
                         [](const auto& each) { return each.param; });

TEST_P(EmulatedWithJumpLabels, ATracepointFiresThoughAnotherCpuRanThroughItAsItWasTurnedOn) {
  EXPECT_THAT(run("probe end {}", command("flips", "60")), Prints("0 silent\n"));
}

// These boot boards of their own.
class OwnBoard : public testing::Test {
 protected:
  ~OwnBoard() override { board({"stop", "arm64"}); }

  Outcome board(Words words) const {
    words.insert(words.begin(), "board");
    return run_boardtap(words, apart_);
  }

  Scratch state_;
  Setting apart_{.environment = {"BOARDTAP_STATE=" + state_.path()}};
};

TEST_F(OwnBoard, RunsFromStartToStopWithItsKernelAtARandomAddress) {
  ASSERT_THAT(board({"start", "arm64,cpus=3"}), Prints(""));
  EXPECT_THAT(board({"list", "arm64"}), Prints(HasSubstr("running as arm64,cpus=3")));
  EXPECT_THAT(board({"start", "arm64"}).err, HasSubstr("running already"));
  EXPECT_THAT(board({"start", "arm64,cpus=1"}), FailsWith("running already, as arm64,cpus=3"));
  EXPECT_THAT(board({"shell", "arm64", "nproc"}), Prints("3\n"));

  const std::string where = "grep -m1 -w _stext /proc/kallsyms";
  const Outcome here = board({"shell", "arm64", where});
  EXPECT_THAT(here, Prints(ContainsRegex("^ffff[0-9a-f]{12} T _stext")));
  EXPECT_THAT(on_board("arm64", where), Prints(Not(here.out)));

  EXPECT_THAT(board({"stop", "arm64"}), Prints(""));
  EXPECT_THAT(board({"list", "arm64"}), Prints("arm64       stopped\n"));
}

TEST_F(OwnBoard, BootsTheUsersKernelAndOffersNoVmlinuxForIt) {
  const auto image = link::make_image("arm64", {.boards = source_path("boards")});
  const std::string kernel = state_.write("my kernel, v2", file_text(image / "kernel"));
  apart_.folder = state_.path();
  const std::string spec = "arm64,kernel=my kernel, v2,cpus=1";
  ASSERT_THAT(board({"start", spec}), Prints(""));
  EXPECT_THAT(board({"list", "arm64"}), Prints(HasSubstr("as arm64,cpus=1,kernel=" + kernel)));
  // Only DWARF knows the lines.
  EXPECT_THAT(run_script("qemu:arm64", R"(probe kernel.statement("*@fs/read_write.c:460") {})",
                         {"-T", "1"}, apart_),
              FailsWith("needs the kernel's vmlinux: give it with -r"));

  EXPECT_THAT(board({"start", spec}).err, HasSubstr("running already"));
  state_.write("my kernel, v2", "built again");
  EXPECT_THAT(board({"start", spec}), FailsWith("booted before that file changed"));
}

// Programs for one CPU find their sums and make their keys in a way of their own.
TEST_F(OwnBoard, WithIcountHasOneCpuAndRunsScripts) {
  const char* script = R"(global n, by, sizes
      probe kernel.function("vfs_write") {
        if (pid() == target()) { n++; by[execname(), cpu()] += 2; sizes <<< ulong_arg(3) }
      }
      probe end { println(n, " ", by["nproc", 0], " ", @sum(sizes)) })";
  ASSERT_THAT(board({"start", "arm64,icount"}), Prints(""));
  EXPECT_THAT(run_script("qemu:arm64", script, {"-c", "nproc"}, apart_), Prints("1\n1 2 2\n"));

  // A clock that leaps while the board is idle would run out Dropbear's limit on a login.
  const link::Deadline real(std::chrono::milliseconds(1900));
  EXPECT_THAT(board({"shell", "arm64", "sleep 2"}), Prints(""));
  EXPECT_TRUE(real.passed());

  // Only here does the PMU count at a rate that this machine's load cannot change.
  const std::string path = state_.path() + "/profile.btr";
  ASSERT_THAT(run_boardtap({"profile", "-t", "qemu:arm64", "-o", path, "-F", "500", "--push",
                            program("arm64", "stacks"), "-c", "./stacks shallow"},
                           apart_),
              Prints(""));
  recording::Reader reader(path);
  const recording::Profile profile = reader.profile();
  EXPECT_TRUE(profile.sampling.uses_pmu);
  int samples = 0;
  reader.samples(profile, [&](const recording::Sample& sample) {
    samples++;
    EXPECT_NEAR(sample.weight, 2e6, 1e5);
  });
  EXPECT_NEAR(samples, 75, 5);  // The scene takes 150 ms.
}

bool is_alive(const std::string& pid) {
  const auto stat = read_file("/proc/" + pid + "/stat", 4096);
  return stat && stat->find(") Z ") == std::string::npos;
}

TEST_F(OwnBoard, BootedForACommandGoesWhenThatIsKilled) {
  Job job(boardtap_words({"board", "shell", "arm64,cpus=1", "echo up; sleep 600"}), apart_);
  job.wait_for_out("up");
  const std::string pid = std::to_string(job.pid());
  Words children = split(file_text("/proc/" + pid + "/task/" + pid + "/children"), ' ');
  std::erase(children, "");
  ASSERT_EQ(children.size(), 2);  // The emulator and ssh.
  ::kill(job.pid(), SIGKILL);
  const link::Deadline deadline(std::chrono::minutes(1));
  for (const std::string& child : children) {
    while (is_alive(child) && !deadline.passed()) ::poll(nullptr, 0, 20);
    EXPECT_FALSE(is_alive(child));
  }
}

}  // namespace
}  // namespace boardtap::test
