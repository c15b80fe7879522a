// What host and agent say to each other. Each frame holds one ToAgent or one ToHost.
//
// Each side has at most one question open, and goes on answering while it waits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>

#include "base/result.h"
#include "wire/plan/plan.h"
#include "wire/protocol/facts.h"
#include "wire/protocol/symbol_topic.h"

namespace boardtap::wire {

// The most bytes of a file or of output in one message.
inline constexpr size_t kChunkSize = 32768;

// Answered by Facts.
struct AskFacts {
  bool features = false;  // Trying them touches the kernel, so it is done only on request.
  static auto fields(auto& s) { return std::tie(s.features); }
};

// Answered by FileChunks, the last of which may be replaced by a Refusal.
struct AskFile {
  std::string path;
  static auto fields(auto& s) { return std::tie(s.path); }
};

// A piece of a file for the run's directory. The last is answered by Stored, or any by a Refusal.
struct PushChunk {
  std::string name;
  uint32_t mode = 0;
  std::string bytes;
  bool last = false;
  static auto fields(auto& s) { return std::tie(s.name, s.mode, s.bytes, s.last); }
};

struct RunOptions {
  std::optional<std::string> command;  // -c
  uint32_t pid = 0;                    // -x, or 0.
  uint64_t duration_ns = 0;            // -T, or 0.
  std::string recording;               // An encoded RecordingPlan, or nothing.
  static auto fields(auto& s) { return std::tie(s.command, s.pid, s.duration_ns, s.recording); }
};

// Begins the one run of this agent, which ends with Done.
struct Start {
  Plan plan;
  RunOptions options;
  static auto fields(auto& s) { return std::tie(s.plan, s.options); }
};

// Asks for the run to end in order.
struct Stop {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

// The answer to AskSymbol.
struct Symbol {
  bool found = false;
  std::string text;  // The name, or why there is none.
  static auto fields(auto& s) { return std::tie(s.found, s.text); }
};

// The answer to AskInput: more of the user's standard input, or nothing at its end.
struct Input {
  std::string bytes;
  static auto fields(auto& s) { return std::tie(s.bytes); }
};

// Shows that the host is still there, on a link that can fail in silence. The agent sends it back.
struct KeepAlive {
  uint32_t timeout = 0;  // The agent ends after this many seconds with no byte from the host.
  static auto fields(auto& s) { return std::tie(s.timeout); }
};

// In place of Start: removes what runs have left on the board. Answered by Notices, then Done.
struct Clean {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

// The answer to the oldest AskUnwinding that has none yet: an encoded UnwindTable, or nothing if
// the host has none for that file.
struct Unwinding {
  std::string bytes;
  static auto fields(auto& s) { return std::tie(s.bytes); }
};

using ToAgent = std::variant<AskFacts, AskFile, PushChunk, Start, Stop, Symbol, Input, KeepAlive,
                             Clean, Unwinding>;

struct FileChunk {
  std::string bytes;
  bool last = false;
  static auto fields(auto& s) { return std::tie(s.bytes, s.last); }
};

struct Stored {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

struct Refusal {
  std::string message;
  static auto fields(auto& s) { return std::tie(s.message); }
};

// NextFile has no bytes: the script's output goes on in a new file.
enum class Stream : uint8_t { Script, CommandOutput, CommandErrors, NextFile };

struct Output {
  Stream stream = Stream::Script;
  std::string bytes;
  static auto fields(auto& s) { return std::tie(s.stream, s.bytes); }
};

enum class Severity : uint8_t { Detail, Warning, Error, Note };

struct Notice {
  Severity severity = Severity::Error;
  std::string message;
  std::string advice;
  Place place = kNoPlace;
  std::string point;       // The probe point whose handler failed, if one did.
  bool is_loss = false;    // Events are missing, which a recording must remember.
  uint64_t lost_hits = 0;  // If it is about hits that found their buffer full: how many.
  static auto fields(auto& s) {
    return std::tie(s.severity, s.message, s.advice, s.place, s.point, s.is_loss, s.lost_hits);
  }
};

// How many probes are attached so far, or removed.
struct Progress {
  uint32_t done = 0;
  uint32_t total = 0;
  bool removing = false;
  static auto fields(auto& s) { return std::tie(s.done, s.total, s.removing); }
};

// The begin probes have run, and every other probe is on.
struct Live {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

struct AskSymbol {
  uint64_t address = 0;       // At run time.
  uint64_t text_address = 0;  // Of _stext at run time, or 0 if the agent cannot tell.
  SymbolTopic topic = SymbolTopic::Name;
  std::string file;  // If it has one, `address` is a link address in this program's file.
  std::string build_id;
  static auto fields(auto& s) {
    return std::tie(s.address, s.text_address, s.topic, s.file, s.build_id);
  }
};

// Its answer may never come, so it does not count as the open question.
struct AskInput {
  static auto fields(auto& /*s*/) { return std::tie(); }
};

// An encoded TableWanted (wire/protocol/unwind_table.h). Any number may be open, beside the one
// question.
struct AskUnwinding {
  std::string bytes;
  static auto fields(auto& s) { return std::tie(s.bytes); }
};

// An encoded RecordingPart. It is compressed, unless `size` is that of `bytes`.
struct Recorded {
  uint32_t size = 0;
  std::string bytes;
  static auto fields(auto& s) { return std::tie(s.size, s.bytes); }
};

enum class Outcome : uint8_t {
  Failed,
  Succeeded,
  Cancelled,  // Stop came before the begin probes.
};

// The agent's last message, sent once the board is as it was found.
struct Done {
  Outcome outcome = Outcome::Failed;
  static auto fields(auto& s) { return std::tie(s.outcome); }
};

using ToHost = std::variant<Facts, FileChunk, Stored, Refusal, Output, Notice, Progress, Live,
                            AskSymbol, Done, AskInput, Recorded, KeepAlive, AskUnwinding>;

std::string encode_message(const ToAgent& message);
std::string encode_message(const ToHost& message);
Result<ToAgent> decode_to_agent(std::string_view payload);
Result<ToHost> decode_to_host(std::string_view payload);

}  // namespace boardtap::wire
