// Failed reads on kernels where marks do not show them. The records are as each kernel stores them.
#include <gmock/gmock.h>

#include "agent/kernel/version.h"
#include "agent/sources/ftrace/hit.h"

namespace boardtap::agent::ftrace {
namespace {

using testing::ElementsAre;
using wire::Fetch;
using FailedRead = FetchSupport::FailedRead;

constexpr FetchSupport kLinux44{.failed_read = FailedRead::Zero};
constexpr FetchSupport kLinux50{.has_comm = true, .has_arrays = true};
constexpr FetchSupport kLinux61196{true, true, true, true, FailedRead::Zero, true, true};
constexpr uint32_t kPointer = 0x10ff8;

std::string word(uint32_t value) { return {reinterpret_cast<const char*>(&value), 4}; }

// Three numbers of a process from one pointer. The last is on the next page.
class Reads : public testing::Test {
 protected:
  void use(const FetchSupport& support) {
    layout_ = *lay_out(probe_, {.cpu = arch::architecture(arch::Cpu::Arm), .support = support});
    companions_.emplace(layout_);
  }

  // The record of a companion, whose string took `size` bytes of the `room` that was made.
  void check(size_t companion, uint32_t size, uint32_t room) {
    const std::string bytes =
        std::string(8, '\0') + word(size << 16 | 12) + std::string(room, '\0');
    companions_->add(layout_.companions.at(companion), {0, bytes}, 8);
  }

  std::vector<std::optional<int64_t>> numbers(const std::vector<uint32_t>& stored) {
    std::string bytes(8, '\0');
    for (const uint32_t value : stored) bytes += word(value);
    bytes += word(kPointer);
    const linux::TraceRecord record{0, bytes};
    Hit hit(probe_, layout_, record, 8);
    hit.set_companions(*companions_);
    std::vector all{hit.number(1), hit.number(2), hit.number(3)};
    companions_->clear();
    return all;
  }

  static Fetch number_at(int64_t offset) {
    return {.kind = Fetch::Kind::Number, .offset = offset, .size = 4, .user = true};
  }

  const wire::CaptureProbe probe_{
      .handlers = {0},
      .fetches = {{Fetch::Kind::Register, 1, 4}, number_at(0), number_at(4), number_at(8)}};
  Layout layout_;
  std::optional<Companions> companions_;
};

TEST_F(Reads, Linux44IsAskedInItsOwnSyntaxAndOnlyOfTheOutermost) {
  use(kLinux44);
  EXPECT_EQ(layout_.arguments, "+0(%r1):u32 +4(%r1):u32 +8(%r1):u32 %r1:u32 ");
  ASSERT_EQ(layout_.companions.size(), 2);
  EXPECT_EQ(layout_.companions[1].arguments, "value=+8(%r1):u32 text0=+8(%r1):string ");
  EXPECT_EQ(layout_.companions[1].filter, "value == 0");

  const wire::CaptureProbe global{
      .handlers = {0},
      .fetches = {{Fetch::Kind::Address}, {.kind = Fetch::Kind::Number, .offset = 4, .size = 2}}};
  EXPECT_EQ(lay_out(global, {.cpu = arch::architecture(arch::Cpu::Arm),
                             .support = kLinux44,
                             .addresses = {0xc0001000, 0}})
                ->arguments,
            "@0xc0001004:u16 ");
}

// Linux 4.9.229 then writes over the next page, and can stop recording a CPU for good.
TEST_F(Reads, NoStringGoesInAFilteredEventThatItCouldOverrun) {
  for (const uint32_t version : {linux_version(4, 7), linux_version(4, 9, 229),
                                 linux_version(5, 4, 0), linux_version(5, 12, 1)}) {
    EXPECT_TRUE(overruns_filtered_events(version)) << std::hex << version;
  }
  for (const uint32_t version : {linux_version(4, 4, 178), linux_version(4, 19, 222),
                                 linux_version(5, 13), linux_version(6, 1)}) {
    EXPECT_FALSE(overruns_filtered_events(version)) << std::hex << version;
  }
  use({.failed_read = FailedRead::Zero, .overruns_filtered_events = true});
  EXPECT_TRUE(layout_.is_unfiltered);
  EXPECT_EQ(layout_.companions[0].filter, "");
}

TEST_F(Reads, Linux44MakesRoomEvenForAFault) {
  use(kLinux44);
  check(1, 1, 4);
  EXPECT_THAT(numbers({7, 0, 0}), ElementsAre(7, 0, 0));
  check(1, 0, 4);
  EXPECT_THAT(numbers({7, 0, 0}), ElementsAre(7, 0, std::nullopt));
  check(0, 0, 4);
  EXPECT_THAT(numbers({0, 0, 9}), ElementsAre(std::nullopt, std::nullopt, 9));
}

TEST_F(Reads, Linux61196ShowsAnEmptyStringOnlyByItsRoom) {
  use(kLinux61196);
  check(0, 0, 4);
  check(1, 0, 0);
  EXPECT_THAT(numbers({0, 0, 0}), ElementsAre(0, 0, std::nullopt));
}

TEST_F(Reads, Linux50LeavesAnyBytesSoNoValueIsTakenOnTrust) {
  use(kLinux50);
  EXPECT_EQ(layout_.companions[0].filter, "");
  check(0, 2, 4);
  check(1, 0, 0);
  EXPECT_THAT(numbers({7, 8, 9}), ElementsAre(7, 8, std::nullopt));
}

}  // namespace
}  // namespace boardtap::agent::ftrace
