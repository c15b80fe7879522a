// Library functions whose kernel data has changed, on the board that BOARDTAP_BOARD names.
#include <cstdlib>

#include "support/command.h"

namespace boardtap::test {
namespace {

// From Linux 6.2, a small process has most of its pages in the CPUs' own counters.
TEST(Library, MemorySizesAreThoseOfProc) {
  const char* board = std::getenv("BOARDTAP_BOARD");
  const char* vmlinux = std::getenv("BOARDTAP_VMLINUX");
  ASSERT_NE(board, nullptr) << "set BOARDTAP_BOARD, for example to armv7-rt";
  Words options = {"-c", "head -n 1 /proc/self/statm >/dev/null"};
  if (vmlinux != nullptr && *vmlinux != '\0') options.insert(options.end(), {"-r", vmlinux});
  EXPECT_THAT(run_script(std::string("qemu:") + board, R"(
      probe kernel.function("task_statm").return {
        printdln(" ", proc_mem_size() - $return, proc_mem_rss() - kernel_long(@entry($resident)),
                 proc_mem_shr() - kernel_long(@entry($shared)),
                 proc_mem_txt() - kernel_long(@entry($text)),
                 proc_mem_data() - kernel_long(@entry($data)))
      })",
                         options),
              Prints("0 0 0 0 0\n"));
}

}  // namespace
}  // namespace boardtap::test
