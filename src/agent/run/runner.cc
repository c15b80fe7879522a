#include "agent/run/runner.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <memory>
#include <vector>

#include "agent/core/liveness.h"
#include "agent/core/overload.h"
#include "agent/core/timers.h"
#include "agent/core/wall_clock.h"
#include "agent/kernel/grace.h"
#include "agent/kernel/hotplug.h"
#include "agent/kernel/push_check.h"
#include "agent/process/command.h"
#include "agent/run/own_event.h"
#include "agent/run/served_files.h"
#include "agent/run/services.h"
#include "agent/sources/bpf/probes.h"
#include "agent/sources/ftrace/probes.h"
#include "agent/sources/patcher/patcher.h"
#include "agent/sources/recorder/recorder.h"
#include "agent/unwind/kernel_stack.h"
#include "agent/unwind/programs.h"
#include "agent/user/files.h"
#include "agent/user/names.h"
#include "agent/vm/vm.h"
#include "base/clock.h"

namespace boardtap::agent {
namespace {

using wire::Severity;
using wire::Trigger;

// The longest that timer handlers may keep the agent from its link.
constexpr int64_t kTickSlice = 50 * kMillisecond;
// The longest that ticks which were due before the stop may put it off.
constexpr int64_t kLastTickSlice = kSecond;
constexpr int64_t kProgressPeriod = 100 * kMillisecond;
// The CPU time that one handler may take after -T or Stop.
constexpr int64_t kMaxOverdueTime = 5 * kSecond;
constexpr uint32_t kHitsPerLook = 64;
constexpr uint64_t kMaxDuration = INT64_MAX / 2;

std::string counted(uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

Status check_exists(uint32_t pid) {
  if (pid <= INT32_MAX && (::kill(static_cast<pid_t>(pid), 0) == 0 || errno == EPERM)) return ok();
  return Error{"there is no process " + std::to_string(pid) + " on the board",
               "-x takes the pid of a process that is running on the target"};
}

class Runner final : public Run {
 public:
  Runner(const wire::Plan& plan, const wire::RunOptions& options, Host& host)
      : plan_(plan), options_(options), host_(host) {}

  // The members serve the link as they go, and no watcher may then use them.
  ~Runner() override {
    hotplug_.stop();
    wall_clock_.stop();
  }

  wire::Outcome run() {
    const Status prepared = prepare();
    if (host_.stop_requested()) return wire::Outcome::Cancelled;
    if (!check(prepared) || host_.gone()) return wire::Outcome::Failed;

    run_all(Trigger::Begin);
    if (!stopping() && (!kernel_ || check(kernel_->start(wall_clock_.offset())))) {
      is_live_ = true;
      loop();
      is_live_ = false;
      hotplug_.finish(*this);
      if (recorder_) check(recorder_->freeze());
      if (kernel_) check(kernel_->stop());
    }
    exiting_ = true;
    host_.send(wire::Ending{});
    end_command();
    if (patcher_) check(patcher_->finish());
    run_all(Trigger::End);
    if (aborted_) run_all(Trigger::Error);
    services_.finish();
    if (recorder_) check(recorder_->finish());
    sum_up();
    return failed_ || host_.gone() ? wire::Outcome::Failed : wire::Outcome::Succeeded;
  }

  void enter(Event& hit) override {
    hit_ = &hit;
    // One delivery can last for minutes, so this cannot wait for the loop.
    if (++hits_ % kHitsPerLook != 0) return;
    keep_alive();
    watch_load(monotonic_ns());
  }
  bool must_cut_short(const wire::Site& site) override {
    keep_alive();
    if (host_.gone()) return true;
    if (site.trigger() == Trigger::End || site.trigger() == Trigger::Error) return false;
    if (!host_.stop_requested() && monotonic_ns() < deadline_) return false;
    // CPU time leaves out the waits for a pager, the link and the host's symbols.
    const int64_t used = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (std::exchange(overdue_hit_, hits_) != hits_) overdue_since_ = used;
    is_cut_short_ = used - overdue_since_ >= kMaxOverdueTime;
    exiting_ |= is_cut_short_;
    return is_cut_short_;
  }
  void print(std::string_view text) override {
    if (recorder_) recorder_->note(text, *hit_);
    host_.print(wire::Stream::Script, text);
  }
  void save_recording() override {
    if (recorder_) recorder_->save();
  }
  void warn(std::string_view message, wire::Place place) override {
    host_.post({Severity::Warning, std::string(message), "", place});
  }
  void request_exit() override { exiting_ = true; }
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
    return unwinding::unwind_kernel(copy, site, arch::traits(host_.facts(false).cpu),
                                    [this](uint64_t address, bool is_return) {
                                      return host_.kernel_frame(address, is_return);
                                    });
  }
  Result<Value> serve(wire::Intrinsic which, const Value* arguments) override {
    if (which == wire::Intrinsic::FileText || which == wire::Intrinsic::SetFileText) {
      return files_.access(which, arguments);
    }
    if (which == wire::Intrinsic::UserFrame) {
      const auto cpu = static_cast<uint32_t>(hit_->context(wire::Intrinsic::Cpu).number);
      return Value{programs_.frame(arguments, cpu)};
    }
    if (which == wire::Intrinsic::UserSymbol || which == wire::Intrinsic::KeepAddress ||
        which == wire::Intrinsic::KeptSymbol) {
      const auto time = static_cast<uint64_t>(hit_->context(wire::Intrinsic::Now).number);
      return names_.serve(which, arguments, time);
    }
    return services_.serve(which, arguments);
  }

  void handler_failed(const wire::Handler& handler, const HandlerError& error) override {
    if (aborted_ && wire::in_kernel(handler.site.trigger())) return;  // It came after the end.
    ++errors_;
    if (!std::exchange(is_cut_short_, false) && plan_.limits.suppress_handler_errors) return;
    host_.post({Severity::Error, error.message, error.advice, error.place, handler.site.point});
    failed_ = true;
    if (errors_ > plan_.limits.errors) aborted_ = true;
  }
  bool stopping() const override { return exiting_ || aborted_ || host_.gone(); }
  void lost(const std::string& message, const std::string& advice) override {
    host_.post({.message = message, .advice = advice, .is_loss = true});
    failed_ = true;
  }
  void overran(uint64_t count, const std::string& advice) override {
    host_.post({.message = "lost " + counted(count, "hit") +
                           ": they came faster than the agent could read them",
                .advice = advice,
                .is_loss = true,
                .lost_hits = count});
    failed_ = true;
  }
  void missed(const std::string& message) override {
    host_.post({.severity = Severity::Warning, .message = message, .is_loss = true});
  }
  unwinding::Programs& programs() override { return programs_; }
  void detail(const std::string& message) override { host_.post({Severity::Detail, message}); }
  bool progress(uint32_t done, uint32_t total) override {
    tell({done, total});
    return !host_.stop_requested() && !host_.gone();
  }
  void removal_progress(uint32_t done, uint32_t total) override { tell({done, total, true}); }

 private:
  void tell(const wire::Progress& progress) {
    const int64_t now = monotonic_ns();
    if (now < next_progress_) return;
    next_progress_ = now + kProgressPeriod;
    host_.send(progress);
    host_.wait(now);
  }

  void follow_clock(const WallClock::Step& step) {
    if (kernel_) check(kernel_->step_clock(step.offset));
    if (recorder_) recorder_->step_clock(step.time, step.offset);
  }

  void watch_load(int64_t now) {
    if (!is_live_ || !kernel_ || plan_.limits.no_overload != 0 || !overload_.is_due(now) ||
        stopping()) {
      return;
    }
    const bool is_greedy = kernel_->takes_most_time(now);
    if (!overload_.look(now, kernel_->dropped(), is_greedy)) return;
    lost(std::string("stopped the script, which was overloading the board: it had been ") +
             (is_greedy ? "taking over half of its CPU time" : "losing hits") + " for " +
             std::to_string(Overload::kPeriods * Overload::kPeriod / kSecond) + " s",
         "filter or count in the handler, or probe something rarer; -DSTP_NO_OVERLOAD lets it run");
    exiting_ = true;
  }

  // A failure of the run itself, which no limit on errors excuses.
  template <class T>
  bool check(const Result<T>& result) {
    if (result) return true;
    lost(result.error().message, result.error().advice);
    aborted_ = true;
    return false;
  }

  template <class T, class Member>
  static Status keep(Result<T> result, Member& member) {
    if (!result) return result.error();
    member = std::move(*result);
    return ok();
  }

  Status prepare() {
    if (options_.pid != 0) BOARDTAP_TRY(check_exists(options_.pid));
    if (options_.command) {
      const auto sink = [this](wire::Stream stream, std::string_view bytes) {
        host_.print(stream, bytes);
      };
      BOARDTAP_TRY(keep(Command::hold(*options_.command, sink), command_));
    }
    BOARDTAP_TRY(keep(Vm::create(plan_, *this), vm_));
    BOARDTAP_TRY(services_.prepare(plan_));
    BOARDTAP_TRY(files_.create());
    BOARDTAP_TRY(user::check_unmarked_files(plan_));
    if (plan_.unchecked_push) {
      BOARDTAP_TRY(capture::check_push_emulation(*plan_.unchecked_push, host_.facts(true).cpus));
    }
    if (!plan_.stubs.empty()) {
      const uint32_t cpus = host_.facts(false).cpus;
      BOARDTAP_TRY(
          keep(patch::Patcher::start(plan_.stubs, *this, command_ != nullptr, cpus), patcher_));
    }
    BOARDTAP_TRY(programs_.start(plan_, static_cast<uint32_t>(startup(wire::Intrinsic::Target))));
    if (!options_.recording) return attach_probes();
    BOARDTAP_TRY(keep(record::Recorder::create(*options_.recording, host_, *this), recorder_));
    BOARDTAP_TRY(attach_probes());
    return recorder_->start();
  }

  Status attach_probes() {
    if (plan_.kernel.empty() && plan_.capture.empty()) return ok();
    const auto attach = plan_.capture.empty() ? KernelProbes::attach : capture::attach;
    BOARDTAP_TRY(keep(attach(plan_, host_.facts(true), *vm_, *this), kernel_));
    const auto is_kprobe = [](const auto& handler) { return handler.site.kprobe(); };
    if (command_ && std::ranges::any_of(plan_.handlers, is_kprobe)) wait_for_jumps();
    return ok();
  }

  void run_handler(const wire::Handler& handler, int64_t now) {
    OwnEvent event(now);
    if (const auto error = vm_->run(handler, event)) handler_failed(handler, *error);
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
      wall_clock_.look();
      run_handler(plan_.handlers[index], monotonic_ns());
    }
  }

  void loop() {
    const int64_t start = monotonic_ns();
    const auto duration = static_cast<int64_t>(std::min(options_.duration_ns, kMaxDuration));
    deadline_ = duration == 0 ? kNever : start + duration;
    timers_ = Timers(plan_.handlers, start, static_cast<uint64_t>(wall_clock_.offset() + start));
    host_.send(wire::Live{});
    if (command_) command_->release();

    while (!stopping()) {
      const int64_t now = monotonic_ns();
      if (now >= deadline_ || host_.stop_requested() || (command_ && command_->ended())) {
        // Each tick up to and including the last moment runs, so -T 3 sees three of timer.s(1).
        const int64_t last = std::min(now, deadline_);
        tell_of_overrun();
        run_ticks(last, kLastTickSlice);
        serve_files();
        if (!stopping()) timers_.skip_all(last);
        return;
      }
      wait(std::min(timers_.next_due(), deadline_));
      watch_load(now);
      const int64_t woke = monotonic_ns();
      if (kernel_ && !check(kernel_->deliver())) return;
      programs_.settle(static_cast<uint64_t>(woke));
      if (recorder_ && !stopping() && !check(recorder_->deliver())) return;
      if (patcher_ && !check(patcher_->deliver())) return;
      if (command_) command_->carry_output();
      run_ticks(std::min(monotonic_ns(), deadline_), kTickSlice);
      serve_files();
    }
  }

  void tell_of_overrun() {
    const int64_t seconds = (host_.blocked_until() - deadline_) / kSecond;
    if (!kernel_ || seconds < 1) return;
    missed(
        "the probes stayed on for " + std::to_string(seconds) +
        " s after -T, while output waited for its reader or the link; results include that time");
  }

  void wait(int64_t until) {
    until = std::min(until, host_.test_link(monotonic_ns()));
    services_.carry_on();
    std::vector<int> descriptors;
    if (kernel_) {
      descriptors = kernel_->descriptors();
      until = std::min(until, monotonic_ns() + KernelProbes::kDeliveryMs * kMillisecond);
    }
    if (command_) {
      for (const int descriptor : command_->descriptors()) descriptors.push_back(descriptor);
    }
    if (patcher_) descriptors.push_back(patcher_->descriptor());
    services_.add_descriptors(descriptors);
    programs_.add_descriptors(descriptors);
    until = std::min(until, files_.watch(descriptors));
    if (recorder_) until = std::min(until, recorder_->watch(descriptors));
    host_.wait(until, descriptors);
  }

  // Runs the ticks that were due by `last`, for as long as `slice` allows.
  void run_ticks(int64_t last, int64_t slice) {
    if (stopping() || timers_.next_due() > last) return;
    const Result<int64_t> caught_up = kernel_ ? kernel_->catch_up() : Result<int64_t>(0);
    if (!check(caught_up)) return;
    timers_.skip_hopeless(last);
    int64_t now = monotonic_ns();
    for (const int64_t limit = now + slice; now < limit && !stopping(); now = monotonic_ns()) {
      const wire::Handler* handler = timers_.take(last);
      if (handler == nullptr) return;
      run_handler(*handler, kernel_ ? *caught_up : now);
    }
  }

  void serve_files() {
    if (stopping() || !files_.gather()) return;
    const Result<int64_t> now = kernel_ ? kernel_->catch_up() : Result<int64_t>(monotonic_ns());
    if (!check(now)) return;
    check(files_.serve([&](const wire::Handler& handler) {
      if (!stopping()) run_handler(handler, *now);
    }));
  }

  void end_command() {
    if (!command_) return;
    command_->end();
    if (const auto error = command_->failure_to_start()) {
      check(Status(*error));
    } else if (const std::string failure = command_->failure(); !failure.empty()) {
      warn("the -c command " + failure, wire::kNoPlace);
      failed_ = true;
    }
  }

  void sum_up() {
    if (programs_.changes_lost() != 0) {
      lost("lost " + counted(programs_.changes_lost(), "change") +
               " to processes, so programs' names and backtraces may be missing or wrong",
           "");
    }
    if (programs_.stacks_lost() != 0) {
      lost("lost the program's stack in " + counted(programs_.stacks_lost(), "hit") +
               ", whose backtrace is only '...'",
           "raise the buffer with -s, or take fewer backtraces");
    }
    if (names_.lost() != 0) {
      lost("lost the names of " + counted(names_.lost(), "frame") +
               ": the backtraces had more addresses than the agent has room to remember",
           "store sprint_ubacktrace(), which is already symbolized");
    }
    for (const Timers::Timer& timer : timers_.all()) {
      if (timer.skipped == 0) continue;
      host_.post({Severity::Warning,
                  "skipped " + counted(timer.skipped, "tick") + " of " + timer.handler->site.point,
                  "the agent could not keep up: use a longer period"});
    }
    if (plan_.limits.suppress_handler_errors && errors_ > 0) {
      warn("suppressed " + counted(errors_, "handler error"), wire::kNoPlace);
    } else if (errors_ > 1) {
      warn(counted(errors_, "handler error") + " in all", wire::kNoPlace);
    }
  }

  const wire::Plan& plan_;
  const wire::RunOptions& options_;
  Host& host_;
  WallClock wall_clock_{[this](const WallClock::Step& step) { follow_clock(step); }};
  Hotplug hotplug_;
  std::unique_ptr<Command> command_;
  Services services_{host_, *this, plan_.limits.string_size - 1};
  ServedFiles files_{plan_, host_};
  unwinding::Programs programs_{host_};
  user::Names names_{programs_, host_};
  std::unique_ptr<Vm> vm_;
  std::unique_ptr<record::Recorder> recorder_;
  std::unique_ptr<patch::Patcher> patcher_;
  Event* hit_ = nullptr;  // The one whose handler is running.
  Timers timers_;
  int64_t next_progress_ = 0;
  uint64_t errors_ = 0;
  Overload overload_;
  uint32_t hits_ = 0;
  int64_t deadline_ = kNever;
  uint32_t overdue_hit_ = 0;  // The last one that was running after the run should have ended.
  int64_t overdue_since_ = 0;
  bool is_cut_short_ = false;
  bool is_live_ = false;
  bool exiting_ = false;
  bool aborted_ = false;  // The error probes run in place of the end probes.
  bool failed_ = false;
  std::unique_ptr<KernelProbes> kernel_;  // Last, so that it goes before all that it uses.
};

}  // namespace

wire::Outcome run_plan(const wire::Plan& plan, const wire::RunOptions& options, Host& host) {
  return Runner(plan, options, host).run();
}

}  // namespace boardtap::agent
