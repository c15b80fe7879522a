// The parts of a recording, as the agent sends them and a transcript stores them.
//
// FROZEN: these types are part of the .btr format. See wire/stored/transcript.h.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/result.h"
#include "wire/stored/samples.h"

namespace boardtap::wire {

// A file of the board, or the next piece of it. The host makes sense of them, so that the agent
// need not. A name that does not start with '/' is in tracefs. A symbolic link holds its target.
struct BoardFile {
  std::string name;
  std::string bytes;
  static auto fields(auto& s) { return std::tie(s.name, s.bytes); }
};

// Two that no board has as files. The first follows "/proc/PID", and is the start of its program.
inline constexpr const char* kProgramHead = "/exe.head";
inline constexpr const char* kAddressList = "/addresses";  // Lines of "eth0 10.0.2.15".
// Goes before the name of a file that SamplingPlan::copies_kallsyms asks for.
inline constexpr const char* kForSamples = "/samples";

// Follows the last BoardFile. Every time that is not in a page is CLOCK_MONOTONIC's.
struct RecordingBegan {
  int64_t state_time = 0;
  int64_t time = 0;
  int64_t to_realtime = 0;  // Add these to such a time for the time of day, or that of the pages.
  int64_t to_page_clock = 0;
  uint32_t word_size = 0;
  uint32_t page_size = 0;
  bool sees_compat = false;  // A 32-bit program's exec shows as ThreadChange::Kind::Compat.
  static auto fields(auto& s) {
    return std::tie(s.state_time, s.time, s.to_realtime, s.to_page_clock, s.word_size, s.page_size,
                    s.sees_compat);
  }
};

struct RecordedPages {
  bool is_top_level = false;
  uint32_t cpu = 0;
  bool follows_gap = false;
  bool link_was_behind = false;
  uint64_t lost = 0;  // In that gap. Without one, at some time since the start.
  std::string pages;  // Each is cut off after its last entry.
  static auto fields(auto& s) {
    return std::tie(s.is_top_level, s.cpu, s.follows_gap, s.link_was_behind, s.lost, s.pages);
  }
};

struct ThreadChange {
  // Compat or Wide comes before Executed, and says that the program is 32-bit or 64-bit.
  enum class Kind : uint8_t { Born, Renamed, Compat, Executed, Wide };

  Kind kind = Kind::Born;
  int64_t time = 0;
  uint32_t tid = 0;
  uint32_t creator = 0;  // The thread that was running.
  uint32_t clone_flags = 0;
  std::string name;
  static auto fields(auto& s) {
    return std::tie(s.kind, s.time, s.tid, s.creator, s.clone_flags, s.name);
  }
};

struct ScriptText {
  int64_t time = 0;
  uint32_t cpu = 0;
  std::string text;
  static auto fields(auto& s) { return std::tie(s.time, s.cpu, s.text); }
};

// Follows the last page, and comes before the losses that no page told of.
struct RecordingEnded {
  int64_t time = 0;
  static auto fields(auto& s) { return std::tie(s.time); }
};

// The board's clock was set: from `time` on, this takes the place of RecordingBegan's.
struct ClockStepped {
  int64_t time = 0;
  int64_t to_realtime = 0;
  static auto fields(auto& s) { return std::tie(s.time, s.to_realtime); }
};

using RecordingPart =
    std::variant<std::vector<BoardFile>, RecordingBegan, RecordedPages, std::vector<ThreadChange>,
                 std::vector<ScriptText>, RecordingEnded, SamplingBegan, Sampled, ClockStepped>;

// A RecordingPart, encoded. It is also compressed, unless `size` is that of `bytes`.
struct Recorded {
  uint32_t size = 0;
  std::string bytes;
  static auto fields(auto& s) { return std::tie(s.size, s.bytes); }
};

Recorded pack(const RecordingPart& part);
Result<RecordingPart> unpack(const Recorded& message);

}  // namespace boardtap::wire
