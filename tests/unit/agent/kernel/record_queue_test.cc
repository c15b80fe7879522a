#include "agent/sources/bpf/record_queue.h"

#include <gmock/gmock.h>

namespace boardtap::agent {
namespace {

using testing::ElementsAre;

std::string record(uint64_t time, uint8_t level = 0, uint16_t size = sizeof(wire::RecordHeader)) {
  const wire::RecordHeader header{.time = time, .size = size, .level = level};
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

TEST(RecordQueue, MergesCpusAndLevelsByTimeAndKeepsWhatIsNotDue) {
  RecordQueue queue(2, 2);
  // On CPU 1, the handler of time 2 was interrupted by that of time 3.
  ASSERT_TRUE(queue.add(1, record(3, 1)) && queue.add(1, record(2)) && queue.add(1, record(9)));
  ASSERT_TRUE(queue.add(0, record(1) + "pad") && queue.add(0, record(4)));
  EXPECT_THAT(released(queue, 5), ElementsAre("1@0", "2@1", "3@1", "4@0"));
  EXPECT_FALSE(queue.empty());
  EXPECT_THAT(released(queue, 9), ElementsAre("9@1"));
  EXPECT_TRUE(queue.empty());
}

TEST(RecordQueue, SpilledRecordsFallInPlaceWhateverTheirOrder) {
  RecordQueue queue(2, 2);
  ASSERT_TRUE(queue.add_spilled(1, record(5) + "unused") && queue.add_spilled(1, record(3)));
  ASSERT_TRUE(queue.add_spilled(1, record(4, 1)));
  ASSERT_TRUE(queue.add(1, record(1)) && queue.add(1, record(6)) && queue.add(0, record(2)));
  EXPECT_FALSE(queue.add_spilled(2, record(7)));
  EXPECT_THAT(released(queue, 9), ElementsAre("1@1", "2@0", "3@1", "4@1", "5@1", "6@1"));
  EXPECT_TRUE(queue.empty());
}

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// With an unused place before each item, which has 8 bytes.
std::string linked(uint8_t gate, const std::vector<std::string>& items, uint32_t unused) {
  std::string bytes(sizeof(wire::RecordHeader), '?');
  for (const std::string& item : items) {
    const auto end = static_cast<uint32_t>(bytes.size());
    bytes += std::string(unused, '?') + item + bytes_of(wire::ItemLink{end + unused, end});
  }
  const wire::RecordHeader header{
      .time = 1, .size = static_cast<uint16_t>(bytes.size()), .gate = gate};
  return bytes.replace(0, sizeof header, bytes_of(header));
}

bool add_part(RecordQueue& queue, uint32_t part, const std::string& bytes) {
  bool is_sound = true;
  for (uint32_t at = 0; at < bytes.size(); at += wire::kFragmentSize) {
    is_sound &= queue.add_fragment(0, bytes_of(wire::FragmentHeader{at, part}) +
                                          bytes.substr(at, wire::kFragmentSize) + "pad.");
  }
  return is_sound;
}

TEST(RecordQueue, JoinsFragmentsAndPartsAndForgetsARecordThatStopsShort) {
  RecordQueue queue(1, 1);
  ASSERT_TRUE(add_part(queue, 0, linked(0, {"not sent"}, 0)));
  ASSERT_TRUE(add_part(queue, 1, linked(1, {"not sent"}, 400).substr(0, wire::kFragmentSize)));
  ASSERT_TRUE(add_part(queue, 0, linked(0, {"first...", "second.."}, 400)));
  EXPECT_TRUE(queue.empty());
  ASSERT_TRUE(add_part(queue, 1, linked(1, {"third..."}, 8)));
  std::vector<std::string> items;
  queue.release([](const wire::RecordHeader&) { return true; },
                [&](const Record& one) { items.emplace_back(one.items); });
  EXPECT_THAT(items, ElementsAre("first...second..third..."));

  queue.skip_to_next_record(0);
  ASSERT_TRUE(add_part(queue, 2, linked(1, {"headless"}, 400)));
  EXPECT_EQ(queue.added(), 1);

  std::string circular = linked(1, {"an item."}, 0);
  circular[circular.size() - 4] = static_cast<char>(circular.size());
  EXPECT_FALSE(add_part(queue, 0, circular));
  EXPECT_FALSE(queue.add_fragment(0, bytes_of(wire::FragmentHeader{8, 0}) + record(1)));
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
