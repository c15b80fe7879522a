// What a recording lacks: lost events, records that cannot be decoded, and its end.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "report/selection.h"
#include "report/trace.h"

namespace boardtap::report {

struct Warning {
  std::string message;
  std::vector<std::string> notes;
};

inline bool drops_events(const Loss& loss) {
  return loss.cause != recording::Cause::ClockBackwards;
}

// "CPU 1 lost 20 events between 1.5 and 1.6: the buffer was too small"
std::string describe(const Loss& loss);

// Adds up what is missing from the selected part, as a walk goes by.
class Gaps {
 public:
  Gaps(const Trace& trace, const Selection& selection);

  // For every step of one walk. Returns whether the item is a selected event or loss.
  bool follow(const Walk& walk);
  void add(Warning warning) { added_.push_back(std::move(warning)); }
  // These include where the recording stops, and what is damaged.
  std::vector<Warning> warnings() const;

 private:
  const Trace& trace_;
  const Selection& selection_;
  const EventType* undecoded_type_;
  struct Total {
    Loss sum;
    uint64_t times = 0;
    bool is_exact = true;
  };
  std::map<std::pair<uint32_t, recording::Cause>, Total> totals_;
  std::vector<Warning> added_;
  uint64_t undecoded_ = 0;
  uint64_t events_ = 0;
  uint64_t selected_ = 0;
};

// The times at which some CPU lost events. A walk learns of a loss only once it is over, which is
// too late for whoever pairs events across CPUs, so this makes a walk of its own.
class LossTimes {
 public:
  explicit LossTimes(const Trace& trace);

  bool overlap(uint64_t from, uint64_t to) const;

 private:
  std::vector<std::pair<uint64_t, uint64_t>> spans_;  // Apart, and in order.
};

}  // namespace boardtap::report
