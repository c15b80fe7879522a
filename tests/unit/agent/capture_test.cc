// Decoding what ftrace records. tests/board checks it against real kernels.
#include <gmock/gmock.h>

#include "agent/sources/ftrace/calls.h"
#include "agent/sources/ftrace/layout.h"

namespace boardtap::agent::ftrace {
namespace {

using wire::Fetch;

constexpr FetchSupport kLinux510{true, true, true, true, FetchSupport::FailedRead::KeepsMark};

TEST(CaptureLayout, MarksLieUnderEveryRead) {
  const wire::CaptureProbe probe{
      .handlers = {0},
      .fetches = {{Fetch::Kind::Register, 11, 4},
                  {.kind = Fetch::Kind::Number, .offset = -8, .size = 8, .user = true}}};
  ASSERT_TRUE(is_valid(probe));
  const Result<Layout> layout =
      lay_out(probe, {.cpu = arch::architecture(arch::Cpu::Arm), .support = kLinux510});
  ASSERT_TRUE(layout);
  EXPECT_EQ(layout->arguments, R"(+u0(\-8):u32 -u8(%fp):s64 -u8(%fp):s64 %fp:u32 )");
  EXPECT_EQ(layout->mark_arguments,
            R"(\0x7e5ea100:u32 \0xa5a5a5a5:u32 \0xa5a5a5a5:u32 \0x5a5a5a5a:u32 \0x5a5a5a5a:u32 )");
}

TEST(CaptureLayout, StringsWithLengthsShareTheRoom) {
  wire::CaptureProbe probe{.handlers = {0}, .fetches = {{Fetch::Kind::Register, 0, 8}}};
  for (const uint32_t size : {511, 16, 511}) {
    probe.fetches.push_back({.kind = Fetch::Kind::Bytes, .size = size});
  }
  const Result<Layout> layout =
      lay_out(probe, {.cpu = arch::architecture(arch::Cpu::Arm64), .support = kLinux510});
  ASSERT_TRUE(layout);
  EXPECT_EQ(layout->places[1].chunks, 62);
  EXPECT_EQ(layout->places[2].chunks, 3);
  EXPECT_EQ(layout->places[3].chunks, 61);
}

TEST(CaptureLayout, AFetchMustFollowItsBase) {
  EXPECT_FALSE(is_valid({.handlers = {0}, .fetches = {{.kind = Fetch::Kind::Number, .size = 4}}}));
  EXPECT_FALSE(is_valid({.handlers = {0}, .slots = {{wire::CaptureSlot::Kind::Value, {0}}}}));
}

TEST(CaptureCalls, AMissingRecordDoesNotShiftTheOthers) {
  const Calls::Caller caller{0, 7, 0};
  Calls calls;
  calls.enter(caller, 900, 1);
  calls.enter(caller, 800, 2);
  calls.enter(caller, 700, 2);
  calls.enter(caller, 600, 3);
  EXPECT_EQ(calls.leave({0, 8, 0}, 3), 0);
  EXPECT_EQ(calls.leave(caller, 4), 0);
  EXPECT_EQ(calls.leave(caller, 2), 700);
  calls.enter(caller, 800, 5);
  EXPECT_EQ(calls.leave(caller, 2), 0);
  EXPECT_EQ(calls.leave(caller, 5), 800);
  calls.forget();
  EXPECT_EQ(calls.leave(caller, 1), 0);
}

}  // namespace
}  // namespace boardtap::agent::ftrace
