#include "linux/thread_table.h"

#include <gmock/gmock.h>
#include <sched.h>

namespace boardtap::linux {
namespace {

using testing::FieldsAre;

TEST(ThreadTable, ACloneInheritsByItsFlags) {
  ThreadTable table;
  const Thread& shell = table.set(10, {10, "sh", 10, 1, false, 4});
  EXPECT_THAT(table.add_clone(shell, 11, 0, "a"), FieldsAre(11, "a", 10, 10, false, 4));
  EXPECT_THAT(table.add_clone(shell, 12, CLONE_THREAD, "b"), FieldsAre(10, "b", 10, 1, false, 4));
  EXPECT_THAT(table.add_clone(shell, 13, CLONE_PARENT, "c"), FieldsAre(13, "c", 10, 1, false, 4));
  table.erase(12);
  EXPECT_EQ(table.find(12), nullptr);
  EXPECT_EQ(table.find(13)->name, "c");
}

}  // namespace
}  // namespace boardtap::linux
