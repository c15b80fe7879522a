#include "agent/unwind/kernel_stack.h"

#include <gmock/gmock.h>

#include <map>

#include "wire/runtime/stack.h"

namespace boardtap::agent::unwind {
namespace {

using testing::ElementsAre;
using Kind = arch::UnwindRule::Kind;
using Role = wire::KernelFrameInfo::Role;

// Each function is 0x100 bytes long, and has one rule.
class Unwind : public testing::Test {
 protected:
  template <class Word>
  std::vector<uint64_t> frames(wire::StackCopy start, const std::vector<Word>& words) {
    start.word_size = sizeof(Word);
    std::string copy(reinterpret_cast<const char*>(&start), sizeof start);
    copy.append(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word));
    const arch::Cpu cpu = sizeof(Word) == 4 ? arch::Cpu::Arm : arch::Cpu::Arm64;
    return *unwind_kernel(copy, site_, arch::traits(cpu), [&](uint64_t address, bool is_return) {
      address -= is_return ? 1 : 0;
      wire::KernelFrameInfo frame = rules_[address & ~uint64_t{0xff}];
      frame.offset = address & 0xff;
      return frame;
    });
  }

  wire::Site site_{wire::Profile()};
  std::map<uint64_t, wire::KernelFrameInfo> rules_ = {
      {0x100, {Role::Ordinary, 0, {Kind::Sp, 0}}},
      {0x200, {Role::Ordinary, 0, {Kind::Sp, 8, -4, -8}}},
      {0x300, {Role::Ordinary, 0, {Kind::Fp, 4, -4, -8}}},
      {0x400, {Role::Ordinary}},
      {0x900, {Role::Outermost}},
  };
};

TEST_F(Unwind, FollowsALeafThenTheStackPointerThenASavedFramePointer) {
  EXPECT_THAT(
      frames<uint32_t>({.pc = 0x104, .sp = 0x8000, .lr = 0x211}, {0x8010, 0x320, 7, 0, 0x910}),
      ElementsAre(0x104, 0x210, 0x320, 0x910));
}

TEST_F(Unwind, MarksWhereItCannotGoOn) {
  const wire::StackCopy start{.pc = 0x204, .sp = 0x8000};
  EXPECT_THAT(frames<uint32_t>(start, {0, 0x410}), ElementsAre(0x204, 0x410, kMissingFrames));
  EXPECT_THAT(frames<uint32_t>(start, {0, 0x777}), ElementsAre(0x204, kMissingFrames));
  EXPECT_THAT(frames<uint32_t>(start, {0}), ElementsAre(0x204, kMissingFrames));
  // What lies beyond the stack's end is another's.
  EXPECT_THAT(frames<uint32_t>({.pc = 0x204, .sp = 0x9ffc}, {0, 0x910}),
              ElementsAre(0x204, kMissingFrames));
}

TEST_F(Unwind, AddsTheLinkRegisterOnlyWhereThereIsNoFrameYet) {
  const auto with_link = [&](uint64_t link) {
    return frames<uint64_t>({.pc = 0x104, .lr = link, .is_walked = 1}, {0x104, 0x320, 0x910});
  };
  EXPECT_THAT(with_link(0x210), ElementsAre(0x104, 0x210, 0x320, 0x910));
  EXPECT_THAT(with_link(0x320), ElementsAre(0x104, 0x320, 0x910));
  EXPECT_THAT(with_link(0x150), ElementsAre(0x104, 0x320, 0x910));
  EXPECT_THAT(with_link(0x778), ElementsAre(0x104, kMissingFrames, 0x320, 0x910));
}

TEST_F(Unwind, FollowsSignedFrameRecordsToTheLast) {
  constexpr uint64_t kSignature = uint64_t{0x2a} << 48;
  EXPECT_THAT(frames<uint64_t>({.pc = 0x104, .sp = 0x8000, .lr = 0x210, .fp = 0x8000},
                               {0x8018, kSignature | 0x210, 7, 0x8028, 0x910, 0, 0}),
              ElementsAre(0x104, 0x210, 0x910));
}

TEST_F(Unwind, EndsOnFrameRecordsThatFormACircle) {
  const auto found =
      frames<uint64_t>({.pc = 0x104, .sp = 0x8000, .lr = 0x210, .fp = 0x8000}, {0x8000, 0x210});
  EXPECT_LT(found.size(), 200);
  EXPECT_EQ(found.back(), kMissingFrames);
}

}  // namespace
}  // namespace boardtap::agent::unwind
