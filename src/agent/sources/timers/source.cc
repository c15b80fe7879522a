#include "agent/sources/timers/source.h"

#include <algorithm>

#include "agent/core/own_event.h"
#include "agent/host/host.h"
#include "agent/sources/timers/timers.h"

namespace boardtap::agent {
namespace {

// The longest that timer handlers may keep the agent from its link.
constexpr int64_t kTickSlice = 50 * kMillisecond;
// The longest that ticks which were due before the stop may put it off.
constexpr int64_t kLastTickSlice = kSecond;

class TimerSource final : public EventSource {
 public:
  TimerSource(Timers timers, Host& host, Run& run)
      : timers_(std::move(timers)), host_(host), run_(run) {}

  int64_t watch(std::vector<int>& /*descriptors*/) override {
    return run_.times().start + timers_.next_due();
  }
  Status deliver() override {
    return run_ticks(std::min(monotonic_ns(), run_.times().deadline) - run_.times().start,
                     kTickSlice);
  }
  // Each tick up to and including the last moment runs, so -T 3 sees three of timer.s(1).
  Status flush(int64_t last) override {
    end_ = last - run_.times().start;
    return run_ticks(end_, kLastTickSlice);
  }
  Status stop() override {
    if (!run_.stopping()) timers_.skip_all(end_);
    return ok();
  }
  void report() override {
    for (const Timers::Timer& timer : timers_.all()) {
      if (timer.skipped == 0) continue;
      host_.post({wire::Severity::Warning,
                  "skipped " + counted(timer.skipped, "tick") + " of " + timer.handler->site.point,
                  "the agent could not keep up: use a longer period"});
    }
  }

 private:
  // Runs the ticks that were due by `last`, for as long as `slice` allows.
  Status run_ticks(int64_t last, int64_t slice) {
    if (run_.stopping() || timers_.next_due() > last) return ok();
    const Result<int64_t> caught_up = run_.catch_up();
    BOARDTAP_TRY(caught_up);
    timers_.skip_hopeless(last);
    int64_t now = monotonic_ns();
    for (const int64_t limit = now + slice; now < limit && !run_.stopping(); now = monotonic_ns()) {
      const wire::Handler* handler = timers_.take(last);
      if (handler == nullptr) break;
      OwnEvent tick(*caught_up != 0 ? *caught_up : now);
      run_.run_handler(*handler, tick);
    }
    return ok();
  }

  Timers timers_;  // Its times count from the start of the run, as `end_` does.
  Host& host_;
  Run& run_;
  int64_t end_ = 0;
};

}  // namespace

OpenedSource open_timers(const SourceContext& context) {
  Timers timers(context.plan.handlers, 0, static_cast<uint64_t>(clock_ns(CLOCK_REALTIME)));
  if (timers.all().empty()) return no_source();
  return std::unique_ptr<EventSource>(
      new TimerSource(std::move(timers), context.host, context.run));
}

}  // namespace boardtap::agent
