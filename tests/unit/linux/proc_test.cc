#include "linux/proc.h"

#include <gmock/gmock.h>
#include <unistd.h>

namespace boardtap::linux {
namespace {

using testing::Contains;

TEST(Proc, StatIsReadFromTheLastParenthesis) {
  std::string text = "13 (a) R 9 (b) S 7 0 0 0 -1 2097152 0 0 0 0 0 0 0 0 -51";
  for (int field = 19; field <= 52; field++) text += " " + std::to_string(field);
  EXPECT_THAT(parse_stat(text + "\n"),
              testing::Optional(testing::FieldsAre(13, "a) R 9 (b", 'S', 7, true, 49, 39, 47)));
  for (const char* bad : {"", "13 (a", "13 ) ("}) EXPECT_FALSE(parse_stat(bad)) << bad;
}

TEST(Proc, ALabelMatchesOnlyAWholeLabel) {
  const char* text = "Name:\t PPid: 1\nPPid:\t7\ncommit overrun: 2\noverrun: 3\nEmpty:";
  EXPECT_EQ(labelled_value(text, "Name"), " PPid: 1");
  EXPECT_EQ(labelled_value(text, "PPid"), "7");
  EXPECT_EQ(labelled_value(text, "overrun"), "3");
  EXPECT_EQ(labelled_value(text, "Pid"), "");
  EXPECT_EQ(labelled_value(text, "Empty"), "");
}

TEST(Proc, NamesAreThoseOfTheKernelsEvents) {
  EXPECT_EQ(parse_comm("my-app\n"), "my-app");
  EXPECT_EQ(parse_comm("kworker/0:1-events\n"), "kworker/0:1");
  EXPECT_EQ(parse_comm("kworker/u4:0+flush-8:0\n"), "kworker/u4:0");
  EXPECT_EQ(parse_comm("kworker/R-rcu_gp\n"), "kworker/R-rcu_g");
  EXPECT_EQ(parse_comm(""), "");
}

TEST(Proc, ShowsThisProcess) {
  const auto self = static_cast<uint32_t>(::getpid());
  EXPECT_THAT(thread_ids(self), Contains(self));
  EXPECT_THAT(own_descriptors(), Contains(STDOUT_FILENO));
  EXPECT_EQ(read_stat(self).parent, ::getppid());
  EXPECT_EQ(status_number(self, "Tgid"), self);
  EXPECT_EQ(live_path(proc_path(self, "exe")), proc_path(self, "exe"));
  EXPECT_EQ(read_stat(UINT32_MAX).parent, 0);
}

}  // namespace
}  // namespace boardtap::linux
