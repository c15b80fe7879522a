#include "session/terminal/progress.h"

#include <fmt/core.h>

#include "base/clock.h"

namespace boardtap::session {
namespace {

// If fewer are slow, the board is busy, and a log need not say so.
constexpr uint32_t kMinLogged = 100;

}  // namespace

void ProgressMeter::show(const wire::Progress& progress, int64_t now) {
  if (progress.total == 0) return;
  if (removing_ != progress.removing) {
    removing_ = progress.removing;
    quiet_until_ = now + kSecond;
    next_quarter_ = 0;
  }
  if (now < quiet_until_) return;
  const std::string line =
      fmt::format("{} probes: {} of {}", progress.removing ? "removing" : "attaching",
                  progress.done, progress.total);
  if (on_terminal_) return console_.status("boardtap: " + line);
  if (progress.total < kMinLogged) return;
  const uint64_t quarter = uint64_t{progress.done} * 4 / progress.total;
  if (quarter < next_quarter_ || quarter >= 4) return;
  console_.say(line);
  next_quarter_ = quarter + 1;
  quiet_until_ = now + kSecond;
}

}  // namespace boardtap::session
