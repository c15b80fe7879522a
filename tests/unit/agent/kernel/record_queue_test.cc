#include "agent/kernel/record_queue.h"

#include <gmock/gmock.h>

namespace boardtap::agent {
namespace {

using testing::ElementsAre;

std::string record(uint64_t time, uint8_t lane = 0, uint16_t size = sizeof(wire::RecordHeader)) {
  const wire::RecordHeader header{.time = time, .size = size, .lane = lane};
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

// Each as TIME@CPU.
std::vector<std::string> released(RecordQueue& queue, uint64_t until) {
  std::vector<std::string> seen;
  queue.release([&](const wire::RecordHeader& header) { return header.time <= until; },
                [&](const Record& one) {
                  seen.push_back(std::to_string(one.header.time) + "@" + std::to_string(one.cpu));
                });
  return seen;
}

TEST(RecordQueue, MergesCpusAndLanesByTimeAndKeepsWhatIsNotDue) {
  RecordQueue queue(2, 2);
  // On CPU 1, the handler of time 2 was interrupted by that of time 3.
  ASSERT_TRUE(queue.add(1, record(3, 1)) && queue.add(1, record(2)) && queue.add(1, record(9)));
  ASSERT_TRUE(queue.add(0, record(1) + "pad") && queue.add(0, record(4)));
  EXPECT_THAT(released(queue, 5), ElementsAre("1@0", "2@1", "3@1", "4@0"));
  EXPECT_FALSE(queue.empty());
  EXPECT_THAT(released(queue, 9), ElementsAre("9@1"));
  EXPECT_TRUE(queue.empty());
}

TEST(RecordQueue, RefusesMalformedRecords) {
  RecordQueue queue(2, 1);
  EXPECT_FALSE(queue.add(2, record(1)));
  EXPECT_FALSE(queue.add(0, record(1, 1)));
  EXPECT_FALSE(queue.add(0, record(1).substr(1)));
  EXPECT_FALSE(queue.add(0, record(1, 0, 8)));
  EXPECT_FALSE(queue.add(0, record(1, 0, 100)));
  EXPECT_TRUE(queue.empty());
}

}  // namespace
}  // namespace boardtap::agent
