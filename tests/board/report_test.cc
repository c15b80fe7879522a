// Reports and exports of a recording from a real kernel.
#include <gmock/gmock.h>

#include "support/board.h"
#include "support/readers.h"

namespace boardtap::test {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

class Reports : public BoardTest {};
INSTANTIATE_TEST_SUITE_P(, Reports, testing::Values("armv7", "arm64", "vendor"),
                         [](const auto& each) { return each.param; });

testing::Matcher<const Row&> Has(const Row& values) {
  return IsSupersetOf(std::vector<Row::value_type>(values.begin(), values.end()));
}

TEST_P(Reports, AgreeWithTheWorkloadAndWithOtherTools) {
  const Scratch folder;
  const std::string path = folder.path() + "/io.btr";
  ASSERT_THAT(run_boardtap({"record", "-t", target(), "-o", path, "--markers", "-e",
                            "scheduling,interrupts,syscalls,timer:hrtimer_*,kmem:mm_page_alloc",
                            "--push", program(board(), "workload"), "-c", "./workload io"}),
              Prints(""));
  expect_exports_agree(path);

  const auto summary = [&](const std::string& name, const std::string& type) {
    return report_rows(path, type, {"-s", name, "-p", "workload"});
  };
  const std::vector<Row> calls = summary("syscalls", "syscall");
  EXPECT_THAT(calls, Contains(Has({{"name", "write"}, {"count", "2"}, {"errors", "0"}})));
  EXPECT_THAT(calls, Contains(Has({{"name", "pread64"}, {"count", "1"}})));
  EXPECT_THAT(summary("cpu", "cpu"), Contains(Has({{"comm", "workload"}})));
  EXPECT_THAT(report_rows(path, "wakeup", {"-s", "wakeups"}), testing::Not(testing::IsEmpty()));
  EXPECT_THAT(report_rows(path, "interrupt", {"-s", "interrupts"}),
              Contains(Has({{"kind", "irq"}, {"name", "arch_timer"}})));
  EXPECT_THAT(report_rows(path, "thread", {"-s", "state"}), Contains(Has({{"tid", "1"}})));
}

}  // namespace
}  // namespace boardtap::test
