// A recording as a standalone file writes it: what the agent sent, for the host to digest later.
// Each entry is the payload of one chunk, so all that is encoded here is part of the .btr format.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>

#include "wire/protocol/messages.h"

namespace boardtap::wire {

inline constexpr uint16_t kTranscriptKind = 32;

struct TranscriptOpening {
  std::string recipe;  // As in Standalone.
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
