// Pins the bytes of what .btr files store. A failure here means that old files would be misread.
#include <gtest/gtest.h>

#include "base/failure.h"
#include "wire/protocol/codec.h"
#include "wire/stored/chunk.h"
#include "wire/stored/transcript.h"

namespace boardtap::wire {
namespace {

std::string hex(const std::string& bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  }
  return text;
}

std::string entry(const TranscriptEntry& value) { return hex(encode(value)); }
std::string part(const RecordingPart& value) { return hex(encode(value)); }

TEST(Stored, Headers) {
  EXPECT_EQ(hex(file_header()), "894254520d0a1a0a01000000");
  EXPECT_EQ(hex(encode_header({.kind = ChunkKind::Transcript,
                               .recording = 2,
                               .stream = 3,
                               .position = 4,
                               .stored_size = 5,
                               .size = 6,
                               .checksum = 7})),
            "b74254430100200002000000030000000400000000000000050000000600000007000000220f9164");
}

TEST(Stored, TranscriptEntries) {
  EXPECT_EQ(entry(TranscriptOpening{.recipe = "a",
                                    .command_line = "b",
                                    .machine = "c",
                                    .release = "d",
                                    .build_id = "e",
                                    .cpus = 4,
                                    .is_followed = true}),
            "00016101620163016401650401");
  EXPECT_EQ(entry(Recorded{.size = 300, .bytes = "a"}), "01ac020161");
  EXPECT_EQ(entry(TranscriptWarning{"a"}), "020161");
  EXPECT_EQ(entry(TranscriptEnding{"a"}), "030161");
}

TEST(Stored, Recipe) {
  const RecipeSampling sampling{.source = 2,
                                .type = 3,
                                .config = 4,
                                .frequency = 5,
                                .period = 6,
                                .stack_size = 7,
                                .off_cpu = true,
                                .has_no_events = true};
  EXPECT_EQ(hex(encode(Recipe{.writer = "a",
                              .clock = "b",
                              .is_flight = true,
                              .filters = {{"c", "d"}},
                              .sampling = sampling,
                              .sampled_event = "e"})),
            "016101620100010163016401020304050607010001000165");
}

TEST(Stored, Parts) {
  EXPECT_EQ(part(std::vector<BoardFile>{{.name = "a", .bytes = "b"}}), "000101610162");
  EXPECT_EQ(part(RecordingBegan{.state_time = 1,
                                .time = 2,
                                .to_realtime = -3,
                                .to_page_clock = 4,
                                .word_size = 5,
                                .page_size = 6,
                                .sees_compat = true}),
            "0102040508050601");
  EXPECT_EQ(part(RecordedPages{
                .is_top_level = true, .cpu = 2, .link_was_behind = true, .lost = 3, .pages = "a"}),
            "0201020001030161");
  EXPECT_EQ(part(std::vector<ThreadChange>{{.kind = ThreadChange::Kind::Wide,
                                            .time = 1,
                                            .tid = 3,
                                            .creator = 5,
                                            .clone_flags = 6,
                                            .name = "a"}}),
            "030104020305060161");
  EXPECT_EQ(part(std::vector<ScriptText>{{.time = 1, .cpu = 3, .text = "a"}}), "040102030161");
  EXPECT_EQ(part(RecordingEnded{1}), "0502");
  EXPECT_EQ(
      part(SamplingBegan{
          .pmu = SamplingBegan::Pmu::Silent, .is_followed = true, .period = 4, .text_address = 5}),
      "0603010405");
  EXPECT_EQ(part(ClockStepped{.time = 1, .to_realtime = 2}), "080204");
}

TEST(Stored, Samples) {
  const Sampled batch{
      .forgets_frames = true,
      .files = {{.path = "a", .build_id = "b", .word_size = 4, .size = 5}},
      .tasks = {{.pid = 2, .tid = 3, .name = "c", .process_name = "d"}},
      .mappings = {{.pid = 2, .file = 3, .start = 4, .size = 5, .offset = 6}},
      .frames = {{.caller = 2, .place = 3, .address = 4}},
      .samples = {{.step = 1, .cpu = 3, .task = 4, .frame = 5, .weight = 6}},
      .losses = {{.from = 2, .to = 3, .cpu = 4, .count = 5, .link_was_behind = true}}};
  EXPECT_EQ(part(batch),
            "0701"
            "01016101620405"
            "01020301630164"
            "010203040506"
            "01020308"
            "010203040506"
            "010203040501");
}

TEST(Stored, Constants) {
  using Kind = ThreadChange::Kind;
  using Pmu = SamplingBegan::Pmu;
  using Frame = SampledFrame;
  const auto numbers = [](auto... values) { return hex((encode(values) + ...)); };
  EXPECT_EQ(numbers(Kind::Born, Kind::Renamed, Kind::Compat, Kind::Executed), "00010203");
  EXPECT_EQ(numbers(Pmu::Used, Pmu::NotWanted, Pmu::Absent), "000102");
  EXPECT_EQ(numbers(Cut::NoRule, Cut::TooDeep, Cut::TableLate, Cut::Kernel), "00010203");
  EXPECT_EQ(numbers(Frame::kCut, Frame::kKernel, Frame::kLink, Frame::kUnmapped, Frame::kFirstFile),
            "0001020304");
  EXPECT_EQ(std::string(kProgramHead) + kAddressList + kForSamples, "/exe.head/addresses/samples");
}

TEST(Stored, ACompressedPartUnpacks) {
  const RecordingPart read = value_or_throw(
      unpack({127, {"\x0a\x02\x00\x00\x00\x00\x00\x78\x61\x62\x63\x72\x03\x03\x61\x62\x63", 17}}));
  std::string pages;
  for (int i = 0; i < 40; i++) pages += "abc";
  EXPECT_EQ(std::get<RecordedPages>(read).pages, pages);
}

}  // namespace
}  // namespace boardtap::wire
