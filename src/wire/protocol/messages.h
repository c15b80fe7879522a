// What host and agent say to each other. Each frame holds one ToAgent or one ToHost.
//
// Each side has at most one question open, and goes on answering while it waits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/result.h"
#include "wire/plan/plan.h"
#include "wire/protocol/facts.h"
#include "wire/protocol/feature_probes.h"
#include "wire/protocol/queries.h"
#include "wire/protocol/recording.h"
#include "wire/protocol/symbol_text.h"
#include "wire/protocol/unwind_table.h"
#include "wire/stored/parts.h"

namespace boardtap::wire {

// The most bytes of a file or of output in one message.
inline constexpr size_t kChunkSize = 32768;

// Answered by Facts.
struct AskFacts {
  bool features = false;  // Trying them touches the kernel, so it is done only on request.
};

// A piece of a file for the run's directory. The last is answered by Stored, or any by a Refusal.
struct PushChunk {
  std::string name;
  uint32_t mode = 0;
  std::string bytes;
  bool last = false;
};

struct RunOptions {
  std::optional<std::string> command;  // -c
  uint32_t pid = 0;                    // -x, or 0.
  uint64_t duration_ns = 0;            // -T, or 0.
  std::optional<RecordingPlan> recording;
};

// Begins the one run of this agent, which ends with Done.
struct Start {
  Plan plan;
  RunOptions options;
};

// Asks for the run to end in order.
struct Stop {};

// The answer to AskSymbol.
struct Symbol {
  std::string text;
  std::string error;  // If not empty, why there is no text.
};

// The answer to AskInput: more of the user's standard input, or nothing at its end.
struct Input {
  std::string bytes;
};

// Shows that the host is still there, on a link that can fail in silence. The agent sends it back.
struct KeepAlive {
  uint32_t timeout = 0;  // The agent ends after this many seconds with no byte from the host.
};

// In place of Start: removes what runs have left on the board. Answered by Notices, then Done.
struct Clean {};

// The answer to the oldest AskUnwindTable that has none yet.
struct UnwindPage {
  std::optional<UnwindTable> table;  // None if the host has no tables for that file.
};

// The answer to AskToSymbolize.
struct Symbolized {};

using ToAgent = std::variant<AskFacts, AskFile, PushChunk, Start, Stop, Symbol, Input, KeepAlive,
                             Clean, UnwindPage, Symbolized, AskKernelCode, AskIdentity,
                             AskOtherCopies, AskDirectory, AskFeatureProbes, KernelFrameInfo>;

struct Stored {};

struct Refusal {
  std::string message;
};

enum class Stream : uint8_t { Script, CommandOutput, CommandErrors };

struct Output {
  Stream stream = Stream::Script;
  std::string bytes;
};

// The script's output goes on in a new file.
struct NextFile {};

enum class Severity : uint8_t { Detail, Warning, Error, Note };

struct Notice {
  Severity severity = Severity::Error;
  std::string message;
  std::string advice;
  Place place = kNoPlace;
  std::string point;       // The probe point whose handler failed, if one did.
  bool is_loss = false;    // Events are missing, which a recording must remember.
  uint64_t lost_hits = 0;  // If it is about hits that found their buffer full: how many.
};

// How many probes are attached so far, or removed.
struct Progress {
  uint32_t done = 0;
  uint32_t total = 0;
  bool removing = false;
};

// The begin probes have run, and every other probe is on.
struct Live {};

struct ProgramFile {
  std::string path;
  std::string build_id;
};

struct AskSymbol {
  uint64_t address = 0;       // At run time.
  uint64_t text_address = 0;  // Of _stext at run time, or 0 if the agent cannot tell.
  SymbolTopic topic = SymbolTopic::Name;
  std::optional<ProgramFile> file;  // `address` is a link address in it. None for the kernel.
};

// Its answer may never come, so it does not count as the open question.
struct AskInput {};

// Asks for one page of a program's unwind tables. Any number may be open, beside the one question.
struct AskUnwindTable {
  std::string path;
  std::string build_id;
  uint64_t page = 0;  // A link address, shifted by kUnwindPageBits.
  uint64_t size = 0;  // Of the file.
};

// Follows the last samples. The agent stays while the host reads the files that were sampled.
struct AskToSymbolize {};

// The probes are off, and the run is ending.
struct Ending {};

enum class Outcome : uint8_t {
  Failed,
  Succeeded,
  Cancelled,  // Stop came before the begin probes.
};

// The agent's last message, sent once the board is as it was found.
struct Done {
  Outcome outcome = Outcome::Failed;
};

using ToHost =
    std::variant<Facts, FileChunk, Stored, Refusal, Output, Notice, Progress, Live, AskSymbol, Done,
                 AskInput, Recorded, KeepAlive, AskUnwindTable, AskToSymbolize, Ending, NextFile,
                 FileIdentities, DirectoryChunk, FeatureProbes, AskKernelFrame>;

std::string encode_message(const ToAgent& message);
std::string encode_message(const ToHost& message);
Result<ToAgent> decode_to_agent(std::string_view payload);
Result<ToHost> decode_to_host(std::string_view payload);

}  // namespace boardtap::wire
