// Decoding what ftrace records. tests/board checks it against real kernels.
#include <gmock/gmock.h>

#include "agent/kernel/page.h"
#include "agent/sources/ftrace/calls.h"
#include "agent/sources/ftrace/layout.h"

namespace boardtap::agent::capture {
namespace {

using testing::ElementsAre;
using testing::Pair;
using wire::Fetch;

constexpr const char* kHeaderPage =
    "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
    "\tfield: local_t commit;\toffset:8;\tsize:4;\tsigned:1;\n"
    "\tfield: char data;\toffset:12;\tsize:4084;\tsigned:0;\n";

constexpr FetchSupport kLinux510{true, true, true, true, FetchSupport::FailedRead::KeepsMark};

std::string word(uint32_t value) { return {reinterpret_cast<const char*>(&value), 4}; }
std::string entry(uint32_t type, uint32_t delta) { return word(delta << 5 | type); }
std::string page_of(const std::string& entries, uint32_t flags = 0) {
  return word(1000) + word(0) + word(entries.size() | flags) + entries + "leftovers";
}

TEST(CapturePage, GivesEachRecordItsTime) {
  const std::string bytes =
      page_of(entry(1, 5) + "abcd" + entry(30, 1) + word(2) + entry(0, 0) + word(12) + "longlong" +
                  entry(29, 3) + word(8) + "gone" + entry(1, 1) + "efgh" + entry(31, 9) + word(4) +
                  entry(1, 0) + "ijkl" + entry(29, 0) + "rest",
              1U << 31);
  Page page(*PageFormat::parse(kHeaderPage), bytes);
  EXPECT_TRUE(page.follows_gap());
  std::vector<std::pair<uint64_t, std::string>> records;
  while (const auto record = page.next()) records.emplace_back(record->time, record->bytes);
  EXPECT_THAT(records, ElementsAre(Pair(1005, "abcd"), Pair(1006 + (2 << 27), "longlong"),
                                   Pair(1010 + (2 << 27), "efgh"), Pair(9 + (4 << 27), "ijkl")));
  EXPECT_FALSE(page.is_malformed());
}

TEST(CapturePage, ALengthThatRunsOffItIsMalformed) {
  for (const std::string& entries :
       {entry(3, 0) + "abcd", entry(0, 0) + word(0), entry(0, 0) + word(UINT32_MAX)}) {
    const std::string bytes = page_of(entries);
    Page page(*PageFormat::parse(kHeaderPage), bytes);
    EXPECT_FALSE(page.next());
    EXPECT_TRUE(page.is_malformed());
  }
}

TEST(CaptureLayout, MarksLieUnderEveryRead) {
  const wire::CaptureProbe probe{
      .handlers = {0},
      .fetches = {{Fetch::Kind::Register, 11, 4},
                  {.kind = Fetch::Kind::Number, .offset = -8, .size = 8, .user = true}}};
  ASSERT_TRUE(is_valid(probe));
  const Result<Layout> layout = lay_out(probe, {.word_size = 4, .support = kLinux510});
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
  const Result<Layout> layout = lay_out(probe, {.word_size = 8, .support = kLinux510});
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
}  // namespace boardtap::agent::capture
