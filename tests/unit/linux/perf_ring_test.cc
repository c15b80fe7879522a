#include "linux/perf_ring.h"

#include <gmock/gmock.h>
#include <unistd.h>

namespace boardtap::linux {
namespace {

class Ring : public testing::Test {
 protected:
  static constexpr size_t kSize = 128;

  // Writes a timed sample as the kernel would, but with `claimed` for its size.
  void write(uint64_t time, uint64_t value, uint16_t claimed = 40, size_t written = 40) {
    const uint64_t header = PERF_RECORD_SAMPLE | uint64_t{claimed} << 48;
    const uint64_t words[] = {header, uint64_t{6} << 32 | 5, time, value, ~value};
    for (const char byte : std::string_view(reinterpret_cast<const char*>(words), written)) {
      reinterpret_cast<char*>(page_)[::getpagesize() + page_->data_head++ % kSize] = byte;
    }
  }

  std::vector<uint64_t> memory_ = std::vector<uint64_t>((::getpagesize() + kSize) / 8);
  perf_event_mmap_page* page_ = reinterpret_cast<perf_event_mmap_page*>(memory_.data());
  PerfRing ring_{page_, kSize};
};

TEST_F(Ring, JoinsRecordsThatWrapAround) {
  for (uint64_t time = 1; time <= 20; time++) {
    EXPECT_EQ(ring_.front().time, UINT64_MAX);
    write(time, 3 * time);
    ASSERT_THAT(ring_.front(), testing::FieldsAre(PERF_RECORD_SAMPLE, 0, 5, 6, time, testing::_));
    PerfFields fields(ring_.front().body);
    EXPECT_EQ(fields.next(), 3 * time);
    EXPECT_EQ(fields.next(), ~(3 * time));
    EXPECT_EQ(fields.next(), 0);
    ring_.pop();
    EXPECT_EQ(page_->data_tail, page_->data_head);
  }
  EXPECT_FALSE(ring_.was_malformed());
}

TEST_F(Ring, ReadsRecordsOfAnySizeWhereverTheyFall) {
  for (const uint16_t size : {36, 35}) {
    for (uint64_t time = 1; time <= kSize; time++) {
      write(time, 3 * time, size, size);
      ASSERT_EQ(ring_.front().time, time);
      EXPECT_EQ(PerfFields(ring_.front().body).next(), 3 * time);
      ring_.pop();
    }
  }
  EXPECT_FALSE(ring_.was_malformed());
}

TEST_F(Ring, StopsAtTheMarkAndHoldsRecordsUntilRelease) {
  write(1, 0);
  ASSERT_TRUE(ring_.mark());
  write(2, 0);
  EXPECT_EQ(ring_.next().body.size(), 32);
  EXPECT_FALSE(ring_.has_next());
  EXPECT_TRUE(ring_.is_full(56));
  ring_.release();
  EXPECT_FALSE(ring_.is_full(56));
  EXPECT_FALSE(ring_.empty());
}

TEST_F(Ring, AMalformedHeaderIsALossAndReadingGoesOn) {
  for (const uint16_t claimed : {0, 4, 16, 88, 65528}) {
    write(7, 0);
    EXPECT_EQ(ring_.front().time, 7);
    ring_.pop();
    write(8, 0, claimed);
    write(9, 0);
    ASSERT_THAT(ring_.front(), testing::FieldsAre(PERF_RECORD_LOST, 0, 0, 0, 7, testing::_))
        << claimed;
    EXPECT_EQ(PerfFields(ring_.front().body.substr(8)).next(), 1);
    ring_.pop();
    EXPECT_TRUE(ring_.empty() && ring_.was_malformed());
  }
}

}  // namespace
}  // namespace boardtap::linux
