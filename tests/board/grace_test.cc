// How the agent waits for running handlers on a kernel that has no membarrier.
#include "link/text.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

class WithNoMembarrier : public BoardTest {};
ON_ONE_BOARD(WithNoMembarrier, "arm64");

TEST_P(WithNoMembarrier, TicksWaitForGracePeriodsAndTheAgentStaysPut) {
  ASSERT_THAT(on_board(board(), "cat >/tmp/no_membarrier && chmod +x /tmp/no_membarrier",
                       {.input = file_text(program(board(), "no_membarrier"))}),
              Prints(""));
  const std::string link = "exec:" + link::shell_word(build_path("boardtap")) + " board shell " +
                           board() + " /tmp/no_membarrier sh";
  EXPECT_THAT(run_script(link, R"(global waits
      probe kprobe.function("synchronize_rcu").call { if (tid() == stp_pid()) waits++ }
      probe timer.ms(20) { if (waits >= 10) { println("waited"); exit() } })",
                         {"-T", "60"}),
              Prints("waited\n"));
  EXPECT_THAT(shell("rm /tmp/no_membarrier; ls /sys/kernel/tracing/instances"), Prints(""));
}

}  // namespace
}  // namespace boardtap::test
