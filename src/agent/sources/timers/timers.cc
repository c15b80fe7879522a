#include "agent/sources/timers/timers.h"

#include <algorithm>

#include "base/clock.h"

namespace boardtap::agent {
namespace {

constexpr uint64_t kMaxPeriod = INT64_MAX / 4;  // 73 years, and no sum overflows.
// A timer may be a second or a thousand ticks late, whichever is more, but never this many ticks.
constexpr int64_t kTolerableDelay = kSecond;
constexpr int64_t kTolerableTicks = 1000;
constexpr int64_t kHopelessTicks = 100'000;

int64_t ticks_due(const Timers::Timer& timer, int64_t now) {
  return timer.due > now ? 0 : (now - timer.due) / timer.period + 1;
}

void skip(Timers::Timer& timer, int64_t ticks) {
  timer.skipped += static_cast<uint64_t>(ticks);
  timer.due += ticks * timer.period;
}

}  // namespace

Timers::Timers(const std::vector<wire::Handler>& handlers, int64_t start, uint64_t seed)
    : random_(seed) {
  for (const wire::Handler& handler : handlers) {
    const auto* planned = handler.site.as<wire::Timer>();
    if (planned == nullptr) continue;
    const uint64_t period = std::clamp<uint64_t>(planned->period_ns, 1, kMaxPeriod);
    const uint64_t jitter = std::min(planned->jitter_ns, period - 1);
    Timer timer{&handler, static_cast<int64_t>(period), static_cast<int64_t>(jitter), start};
    timer.due += interval(timer);
    timers_.push_back(timer);
  }
}

int64_t Timers::interval(const Timer& timer) {
  if (timer.jitter == 0) return timer.period;
  // Knuth's linear congruential generator, with its good high bits folded into the low ones.
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  const uint64_t choices = 2 * static_cast<uint64_t>(timer.jitter) + 1;
  return timer.period - timer.jitter + static_cast<int64_t>((random_ ^ (random_ >> 32)) % choices);
}

int64_t Timers::next_due() const {
  return timers_.empty() ? kNever : std::ranges::min_element(timers_, {}, &Timer::due)->due;
}

const wire::Handler* Timers::take(int64_t now) {
  const auto earliest = std::ranges::min_element(timers_, {}, &Timer::due);
  if (earliest == timers_.end() || earliest->due > now) return nullptr;
  // Counting from when the tick was due, and not from now, keeps a timer from drifting.
  earliest->due += interval(*earliest);
  return earliest->handler;
}

void Timers::skip_hopeless(int64_t now) {
  for (Timer& timer : timers_) {
    const int64_t ticks = ticks_due(timer, now);
    if (ticks > kHopelessTicks || (ticks > kTolerableTicks && now - timer.due > kTolerableDelay)) {
      skip(timer, ticks - 1);
    }
  }
}

void Timers::skip_all(int64_t now) {
  for (Timer& timer : timers_) skip(timer, ticks_due(timer, now));
}

}  // namespace boardtap::agent
