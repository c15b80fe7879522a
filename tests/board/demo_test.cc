// What ./dev demo shows, which must work with no debug package.
#include <csignal>
#include <filesystem>

#include "link/emulated/image.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Demo : public BoardTest {
 protected:
  // A cache that holds the boards and no vmlinux.
  Demo() {
    fs::create_directory(cache_.path() + "/boardtap");
    fs::create_symlink(link::user_folder("XDG_CACHE_HOME", ".cache") / "boards",
                       cache_.path() + "/boardtap/boards");
  }
  void TearDown() override { EXPECT_FALSE(fs::exists(cache_.path() + "/boardtap/vmlinux")); }

  Scratch cache_;
  Setting no_vmlinux_{.environment = {"XDG_CACHE_HOME=" + cache_.path()}};
};
ON_EACH_BOARD(Demo);

TEST_P(Demo, TheOneLinerRunsAsBpf) {
  const Outcome outcome =
      run_script(target(), R"(probe vfs.read { printf("read performed\n"); exit() })",
                 {"--explain", "-c", "grep -q Linux /proc/version"}, no_vmlinux_);
  EXPECT_THAT(outcome, Prints("read performed\n"));
  EXPECT_THAT(outcome.err, HasSubstr("wholly as BPF"));
}

TEST_P(Demo, TheHistogramIsShownWhileTheRunGoesOn) {
  const std::string reads = "dd if=/dev/zero of=/dev/null bs=1M count=1 status=none; sleep 600";
  Job job(
      boardtap_words({"run", "-t", target(), source_path("examples/read-sizes.stp"), "-c", reads}),
      no_vmlinux_);
  job.wait_for_out("1048576 |");
  job.signal(SIGINT);
  EXPECT_THAT(job.finish(), Prints(HasSubstr(" bytes on average\n")));
}

}  // namespace
}  // namespace boardtap::test
