#include "agent/run/runner.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <memory>
#include <vector>

#include "agent/core/liveness.h"
#include "agent/core/overload.h"
#include "agent/core/own_event.h"
#include "agent/core/wall_clock.h"
#include "agent/kernel/grace.h"
#include "agent/kernel/hotplug.h"
#include "agent/process/command.h"
#include "agent/run/reporter.h"
#include "agent/run/services.h"
#include "agent/run/sources.h"
#include "agent/unwind/kernel_stack.h"

namespace boardtap::agent {
namespace {

using wire::Trigger;

// The CPU time that one handler may take after -T or Stop.
constexpr int64_t kMaxOverdueTime = 5 * kSecond;
constexpr uint32_t kHitsPerCheck = 64;
constexpr uint64_t kMaxDuration = INT64_MAX / 2;

Status check_exists(uint32_t pid) {
  if (pid <= INT32_MAX && (::kill(static_cast<pid_t>(pid), 0) == 0 || errno == EPERM)) return ok();
  return Error{"there is no process " + std::to_string(pid) + " on the board",
               "give the pid of a process that is running on the target"};
}

class Runner final : public Reporter {
 public:
  Runner(const wire::Plan& plan, const wire::RunOptions& options, Host& host)
      : Reporter(plan, host), options_(options) {}

  // The members serve the link as they go, and no monitor may then use them.
  ~Runner() override {
    hotplug_.stop();
    wall_clock_.stop();
    for (const bool probes_only : {true, false}) {
      for (size_t i = sources_.size(); i-- > 0;) {
        if (sources_[i] && (!probes_only || sources_[i]->has_probes())) sources_[i].reset();
      }
    }
  }

  wire::Outcome run() {
    const Status prepared = prepare();
    if (host_.stop_requested()) return wire::Outcome::Cancelled;
    if (!check(prepared) || host_.gone()) return wire::Outcome::Failed;

    run_all(Trigger::Begin);
    if (!stopping() && each(&EventSource::start, wall_clock_.offset())) {
      is_live_ = true;
      loop();
      is_live_ = false;
      hotplug_.finish(*this);
      for (const auto& source : sources_) check(source->stop());
    }
    exiting_ = true;
    host_.send(wire::Ending{});
    end_command();
    for (const auto& source : sources_) check(source->detach());
    run_all(Trigger::End);
    if (aborted_) run_all(Trigger::Error);
    services_.finish();
    for (const auto& source : sources_) check(source->finish());
    services_.report_losses();
    for (const auto& source : sources_) source->report();
    report_handler_errors();
    return failed_ || host_.gone() ? wire::Outcome::Failed : wire::Outcome::Succeeded;
  }

  void enter(Event& hit) override {
    hit_ = &hit;
    // One delivery can last for minutes, so this cannot wait for the loop.
    if (++hits_ % kHitsPerCheck != 0) return;
    keep_alive();
    watch_load(monotonic_ns());
  }
  bool must_cut_short(const wire::Site& site) override {
    keep_alive();
    if (host_.gone()) return true;
    if (site.trigger() == Trigger::End || site.trigger() == Trigger::Error) return false;
    if (!host_.stop_requested() && monotonic_ns() < times_.deadline) return false;
    // CPU time leaves out the waits for a pager, the link and the host's symbols.
    const int64_t used = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (std::exchange(overdue_hit_, hits_) != hits_) overdue_since_ = used;
    is_cut_short_ = used - overdue_since_ >= kMaxOverdueTime;
    exiting_ |= is_cut_short_;
    return is_cut_short_;
  }
  void print(std::string_view text) override {
    if (options_.recording) {
      for (const auto& source : sources_) source->note_output(text, *hit_);
    }
    host_.print(wire::Stream::Script, text);
  }
  void save_recording() override {
    for (const auto& source : sources_) source->save();
  }
  int64_t startup(wire::Intrinsic which) override {
    if (which == wire::Intrinsic::Target) return command_ ? int64_t{command_->pid()} : options_.pid;
    if (which == wire::Intrinsic::AgentPid) return ::getpid();
    if (which != wire::Intrinsic::BootTime) return 0;
    return wall_clock_.offset_at(hit_->context(wire::Intrinsic::Now).number);
  }
  Result<std::string> symbol(uint64_t address, wire::SymbolTopic topic) override {
    return host_.symbol(address, topic);
  }
  Result<std::vector<uint64_t>> backtrace(std::string_view copy, const wire::Site& site) override {
    return unwind::unwind_kernel(copy, site, arch::traits(host_.facts(false).cpu),
                                 [this](uint64_t address, bool is_return) {
                                   return host_.kernel_frame(address, is_return);
                                 });
  }
  Result<Value> serve(wire::Intrinsic which, const Value* arguments) override {
    return services_.serve(which, arguments, *hit_);
  }
  unwind::Programs& programs() override { return services_.programs(); }

  void run_handler(const wire::Handler& handler, Event& hit) override {
    if (const auto error = vm_->run(handler, hit)) handler_failed(handler, *error);
  }
  Result<int64_t> catch_up() override {
    int64_t latest = 0;
    for (const auto& source : sources_) {
      const Result<int64_t> time = source->catch_up();
      BOARDTAP_TRY(time);
      latest = std::max(latest, *time);
    }
    return latest;
  }

 private:
  // Calls `step` on each source, from the last in the table to the first, until one fails.
  template <class... Arguments>
  bool each(Status (EventSource::*step)(Arguments...), Arguments... arguments) {
    for (size_t i = sources_.size(); i-- > 0;) {
      if (!check((*sources_[i].*step)(arguments...))) return false;
    }
    return true;
  }

  void follow_clock(const WallClock::Step& step) {
    for (size_t i = sources_.size(); i-- > 0;)
      check(sources_[i]->step_clock(step.time, step.offset));
  }

  void watch_load(int64_t now) {
    if (!is_live_ || plan_.limits.no_overload != 0 || !overload_.is_due(now) || stopping()) {
      return;
    }
    bool is_greedy = false;
    uint64_t dropped = 0;
    for (const auto& source : sources_) {
      is_greedy |= source->takes_most_time(now);
      dropped += source->dropped();
    }
    if (!overload_.update(now, dropped, is_greedy)) return;
    lost(std::string("stopped the script, which was overloading the board: it had been ") +
             (is_greedy ? "taking over half of its CPU time" : "losing hits") + " for " +
             std::to_string(Overload::kPeriods * Overload::kPeriod / kSecond) + " s",
         "filter or count in the handler, or probe something rarer; -DSTP_NO_OVERLOAD lets it run");
    exiting_ = true;
  }

  Status prepare() {
    if (options_.pid != 0) BOARDTAP_TRY(check_exists(options_.pid));
    if (options_.command) {
      const auto sink = [this](wire::Stream stream, std::string_view bytes) {
        host_.print(stream, bytes);
      };
      BOARDTAP_TRY(assign(command_, Command::hold(*options_.command, sink)));
    }
    BOARDTAP_TRY(assign(vm_, Vm::create(plan_, *this)));
    BOARDTAP_TRY(services_.prepare(plan_));
    const SourceContext context{plan_, options_, host_, *vm_, *this, command_.get()};
    for (const OpenSource open : source_table()) {
      OpenedSource source = open(context);
      BOARDTAP_TRY(source);
      if (*source) sources_.push_back(std::move(*source));
    }
    const auto is_kprobe = [](const auto& handler) { return handler.site.kprobe() != nullptr; };
    if (command_ && std::ranges::any_of(plan_.handlers, is_kprobe)) wait_for_jumps();
    for (const auto& source : sources_) BOARDTAP_TRY(source->prepare());
    return ok();
  }

  void run_all(Trigger trigger) {
    std::vector<std::pair<int64_t, size_t>> order;
    for (size_t i = 0; i < plan_.handlers.size(); ++i) {
      const wire::Site& site = plan_.handlers[i].site;
      if (site.trigger() == trigger) order.emplace_back(site.as<wire::Lifetime>()->sequence, i);
    }
    std::ranges::sort(order);
    for (const auto& [sequence, index] : order) {
      if (host_.gone() || (trigger == Trigger::Begin && stopping())) return;
      if (trigger == Trigger::End && aborted_) return;
      wall_clock_.check();
      OwnEvent event(monotonic_ns());
      run_handler(plan_.handlers[index], event);
    }
  }

  void loop() {
    const auto duration = static_cast<int64_t>(std::min(options_.duration_ns, kMaxDuration));
    times_.start = monotonic_ns();
    if (duration != 0) times_.deadline = times_.start + duration;
    host_.send(wire::Live{});
    if (command_) command_->release();

    while (!stopping()) {
      const int64_t now = monotonic_ns();
      if (now >= times_.deadline || host_.stop_requested() || (command_ && command_->ended())) {
        report_overrun();
        each(&EventSource::flush, std::min(now, times_.deadline));
        return;
      }
      wait();
      watch_load(now);
      times_.woke = monotonic_ns();
      if (!each(&EventSource::deliver)) return;
    }
  }

  void wait() {
    int64_t until = std::min(times_.deadline, host_.test_link(monotonic_ns()));
    services_.carry_on();
    std::vector<int> descriptors;
    services_.add_descriptors(descriptors);
    for (const auto& source : sources_) until = std::min(until, source->watch(descriptors));
    host_.wait(until, descriptors);
  }

  void report_overrun() {
    const int64_t seconds = (host_.blocked_until() - times_.deadline) / kSecond;
    if (seconds < 1 || std::ranges::none_of(sources_, &EventSource::has_probes)) return;
    missed(
        "the probes stayed on for " + std::to_string(seconds) +
        " s after -T, while output waited for its reader or the link; results include that time");
  }

  void end_command() {
    if (!command_) return;
    command_->end();
    if (const auto error = command_->failure_to_start()) {
      check(Status(*error));
    } else if (const std::string failure = command_->failure(); !failure.empty()) {
      warn("the -c command " + failure);
      failed_ = true;
    }
  }

  const wire::RunOptions& options_;
  WallClock wall_clock_{[this](const WallClock::Step& step) { follow_clock(step); }};
  Hotplug hotplug_;
  std::unique_ptr<Command> command_;
  Services services_{host_, *this, plan_.limits.string_size - 1};
  std::unique_ptr<Vm> vm_;
  std::vector<std::unique_ptr<EventSource>> sources_;  // In the order of the table.
  Event* hit_ = nullptr;                               // The one whose handler is running.
  Overload overload_;
  uint32_t hits_ = 0;
  uint32_t overdue_hit_ = 0;  // The last one that was running after the run should have ended.
  int64_t overdue_since_ = 0;
  bool is_live_ = false;
};

}  // namespace

wire::Outcome run_plan(const wire::Plan& plan, const wire::RunOptions& options, Host& host) {
  return Runner(plan, options, host).run();
}

}  // namespace boardtap::agent
