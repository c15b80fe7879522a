// Shows how far the attaching or the removing of probes has come, where that is slow.
#pragma once

#include <cstdint>
#include <optional>

#include "session/terminal/console.h"
#include "wire/protocol/messages.h"

namespace boardtap::session {

// A terminal gets one line that changes. Anything else gets at most four lines for each of the two.
class ProgressMeter {
 public:
  ProgressMeter(Console& console, bool on_terminal)
      : console_(console), on_terminal_(on_terminal) {}

  void show(const wire::Progress& progress, int64_t now);

 private:
  Console& console_;
  bool on_terminal_;
  std::optional<bool> removing_;
  int64_t quiet_until_ = 0;
  uint64_t next_quarter_ = 0;
};

}  // namespace boardtap::session
