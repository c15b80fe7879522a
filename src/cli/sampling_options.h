// The options that say how to take samples, for `profile` and `record`.
#pragma once

#include <optional>
#include <string>

#include "cli/parser.h"
#include "session/board/board.h"
#include "session/record/options.h"

namespace boardtap::cli {

class SamplingOptions {
 public:
  explicit SamplingOptions(Parser& parser) : parser_(parser) {}

  // `record` has other uses for -e and -F, so only `profile` has those spellings.
  void declare(bool is_for_profile);
  bool any() const;
  // After parsing. It leaves follows_target and is_alone to the caller. Throws Failure.
  void read(session::RecordOptions& options) const;

 private:
  void read_event(wire::SamplingPlan& plan) const;

  Parser& parser_;
  Text event_;
  Text frequency_;
  Text period_;
  Text stack_size_;
  bool stacks_ = false;
  bool off_cpu_ = false;
};

// Prints what --list shows: the events that the board can sample, or with none named, every name.
void list_sampling_events(const session::BoardOptions& board);

}  // namespace boardtap::cli
