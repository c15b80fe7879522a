// What the host asks the agent to record, and the parts in which the recording comes back.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/result.h"
#include "wire/protocol/messages.h"
#include "wire/protocol/sampling.h"

namespace boardtap::wire {

struct ChosenEvent {
  std::string name;  // "sched/sched_switch"
  std::string filter;
  bool optional = false;  // No one named it, so the run goes on if the kernel refuses it.
  static auto fields(auto& s) { return std::tie(s.name, s.filter, s.optional); }
};

struct RecordingPlan {
  std::vector<ChosenEvent> events;
  std::vector<std::string> functions;  // Patterns, as ftrace takes them.
  std::vector<std::string> graphs;
  uint32_t graph_depth = 0;  // 0 for no limit.
  bool markers = false;
  bool flight = false;
  bool target_only = false;
  std::string clock = "mono";
  uint32_t buffer_size = 0;  // For each CPU. 0 leaves it to the agent.
  // Of /proc/kallsyms, the host needs only the lines of _stext and of modules.
  bool host_has_symbols = false;
  std::optional<SamplingPlan> sampling;

  bool needs_top_level() const { return markers || !graphs.empty(); }
  static auto fields(auto& s) {
    return std::tie(s.events, s.functions, s.graphs, s.graph_depth, s.markers, s.flight,
                    s.target_only, s.clock, s.buffer_size, s.host_has_symbols, s.sampling);
  }
};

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
  uint32_t maker = 0;  // The thread that was running.
  uint32_t clone_flags = 0;
  std::string name;
  static auto fields(auto& s) {
    return std::tie(s.kind, s.time, s.tid, s.maker, s.clone_flags, s.name);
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

Recorded pack(const RecordingPart& part);
Result<RecordingPart> unpack(const Recorded& message);

}  // namespace boardtap::wire
