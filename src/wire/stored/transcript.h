// A transcript: a recording as a standalone file writes it, for the host to convert later. Each
// entry is the payload of one chunk.
//
// FROZEN: every type in wire/stored is part of the .btr format (docs/reference/btr.md), and old
// files must still open. Never add, remove or reorder a field, an enumerator or an alternative; new
// data takes a new alternative at the end of a variant. The protocol may carry these types, but
// they contain none of its own. tests/unit/wire/stored_test.cc pins their bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "wire/stored/parts.h"

namespace boardtap::wire {

// A reader uses only `frequency`, `period`, `stack_size`, `off_cpu` and `has_no_events`.
struct RecipeSampling {
  uint8_t source = 0;
  uint32_t type = 0;
  uint64_t config = 0;
  uint32_t frequency = 0;
  uint64_t period = 0;
  uint32_t stack_size = 0;
  bool off_cpu = false;
  bool follows_target = false;
  bool has_no_events = false;
  bool unused = false;
  static auto fields(auto& s) {
    return std::tie(s.source, s.type, s.config, s.frequency, s.period, s.stack_size, s.off_cpu,
                    s.follows_target, s.has_no_events, s.unused);
  }
};

// The options that the recorder was built with, as far as a reader needs them.
struct Recipe {
  std::string writer;
  std::string clock;
  bool is_flight = false;
  bool is_followed = false;                                  // TranscriptOpening's overrides it.
  std::vector<std::pair<std::string, std::string>> filters;  // An event, and its filter.
  std::optional<RecipeSampling> sampling;
  std::string sampled_event;
  static auto fields(auto& s) {
    return std::tie(s.writer, s.clock, s.is_flight, s.is_followed, s.filters, s.sampling,
                    s.sampled_event);
  }
};

struct TranscriptOpening {
  std::string recipe;  // An encoded Recipe.
  std::string command_line;
  std::string machine;
  std::string release;
  std::string build_id;
  uint32_t cpus = 0;
  bool is_followed = false;
  static auto fields(auto& s) {
    return std::tie(s.recipe, s.command_line, s.machine, s.release, s.build_id, s.cpus,
                    s.is_followed);
  }
};

struct TranscriptWarning {
  std::string text;
  static auto fields(auto& s) { return std::tie(s.text); }
};

struct TranscriptEnding {
  std::string failure;  // Empty for an orderly end.
  static auto fields(auto& s) { return std::tie(s.failure); }
};

using TranscriptEntry =
    std::variant<TranscriptOpening, Recorded, TranscriptWarning, TranscriptEnding>;

}  // namespace boardtap::wire
