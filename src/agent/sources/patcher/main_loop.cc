#include "agent/sources/patcher/main_loop.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <utility>

#include "agent/sources/patcher/catchers.h"
#include "agent/sources/patcher/failure_log.h"
#include "agent/sources/patcher/image.h"
#include "agent/sources/patcher/inject.h"
#include "agent/sources/patcher/install.h"
#include "agent/sources/patcher/loader_trace.h"
#include "agent/sources/patcher/needs.h"
#include "base/clock.h"
#include "linux/maps.h"
#include "linux/proc.h"

namespace boardtap::agent::patcher {
namespace {

// Of looks at every process. With catchers they find only what a program has undone in silence.
constexpr int64_t kBlindPeriod = 100 * kMillisecond;
constexpr int64_t kCheckPeriod = kSecond;
constexpr int64_t kCheckShare = 200;  // Of the time.
constexpr int64_t kRetryPeriod = 2 * kMillisecond;
constexpr int kMaxSearches = 8;
// New processes can bring failures as fast as old ones are settled.
constexpr int64_t kMaxSettlingTime = 30 * kSecond;
constexpr const char* kLate = "was probed late, and calls may have been missed";
constexpr const char* kUndone =
    "dropped or remapped probed code, and calls may have been missed until it was patched again";
constexpr const char* kConfined =
    "it is under seccomp, whose filter could kill it for a probe's system call";

bool has(const std::vector<pid_t>& pids, pid_t pid) { return std::ranges::count(pids, pid) > 0; }

bool is_confined(const PatchedProcess& process) {
  return std::ranges::any_of(
      process.threads(), [](uint32_t tid) { return linux::status_number(tid, "Seccomp") != 0; });
}

class MainLoop {
 public:
  MainLoop(const Job& job, int life, int messages)
      : job_(job), life_(life), failures_(job, messages) {}

  void run() {
    tracer_.work_with(catchers_);
    sweep(tracer_);
    start_catching();
    tracer_.repeat([this] { return std::exchange(has_begun_, true) ? serve() : begin(); });
    is_ending_ = true;
    // What is being loaded just now lacks its patches by no fault.
    for (const LoaderTrace& loader_trace : std::exchange(traces_, {}))
      failures_.ignore(loader_trace.pid());
    search();
    if (const std::string gaps = catchers_.gaps(); !gaps.empty())
      failures_.send(MessageKind::Warning, gaps);
    sweep(tracer_);
    catchers_.stop();
    failures_.report_totals();
    report_stops();
  }

 private:
  bool begin() {
    if (job_.target != 0) family_.push_back(job_.target);
    // A process may fork after it has been listed, and before it is patched.
    for (int round = 0; round < kMaxSearches && search(); round++) {
    }
    if (job_.is_command && tracer_.keep(job_.target, job_.target))
      traces_.emplace_back(job_.target);
    ready_by_ = monotonic_ns() + kMaxSettlingTime;
    return true;
  }

  void report_stops() const {
    for (const bool is_real_time : {false, true}) {
      const Tracer::Stop& stop = tracer_.longest_stop(is_real_time);
      if (stop.tid == 0) continue;
      failures_.send(is_real_time ? MessageKind::Warning : MessageKind::Detail,
                     std::string("the longest that patching stopped a ") +
                         (is_real_time ? "real-time " : "") + "thread was " +
                         std::to_string(stop.length / 1000) + " us, in thread " +
                         std::to_string(stop.tid));
    }
  }

  void start_catching() {
    if (const Status started = catchers_.start(); !started) {
      failures_.send(MessageKind::Warning,
                     "a program that starts or loads a probed library from now on is probed "
                     "only after about 100 ms, since " +
                         started.error().message);
    } else if (!catchers_.is_real_time()) {
      failures_.send(MessageKind::Detail,
                     "real-time priority is refused, so new programs may be probed late");
    }
  }

  bool descends(pid_t pid) const {
    if (::getsid(pid) == job_.target) return true;
    for (pid_t each = pid; each > 1;
         each = static_cast<pid_t>(linux::status_number(each, "PPid"))) {
      if (has(family_, each)) return true;
    }
    return false;
  }

  // A daemon leaves its parent and its session, so forks are noted as they come.
  bool is_in_target(pid_t pid) const { return job_.target == 0 || has(family_, pid); }

  LoaderTrace* trace_of(pid_t tid) {
    const auto found = std::ranges::find(traces_, tid, &LoaderTrace::tid);
    return found != traces_.end() ? &*found : nullptr;
  }

  // Every CPU waits for this.
  void on_event(const ProcessEvent& seen) {
    using enum ProcessEvent::Kind;
    if (seen.kind == Fork) {
      std::erase(family_, seen.pid);
      if (has(family_, seen.parent)) family_.push_back(seen.pid);
      failures_.forget(seen.pid);
    } else if (seen.kind == Seccomp) {
      if (PatchedProcess process(seen.pid); silence(process)) {
        failures_.warn(
            seen.pid,
            "asked for seccomp, whose filter could have killed it, so its probes were disabled");
      }
    } else if (is_ending_) {
      failures_.ignore(seen.pid);
    } else if (seen.kind == Loss) {
      if (!std::exchange(has_lost_, true)) {
        failures_.send(MessageKind::Warning,
                       "programs started too fast to follow, and some may have run unprobed");
      }
      next_search_ = 0;
    } else if (LoaderTrace* loader_trace = trace_of(seen.tid)) {
      loader_trace->add(seen);
    } else if (is_in_scope(job_, seen.pid, is_in_target(seen.pid))) {
      if (tracer_.keep(seen.pid, seen.tid)) {
        traces_.emplace_back(seen);
        tracer_.attach_siblings(seen.pid, seen.tid);
      } else if (has_ended(seen.tid)) {
        failures_.warn(seen.pid, kLate);
      } else {
        failures_.note_failure(seen.pid, why_untraceable(seen.tid), false);
      }
    }
  }

  Status add_stubs(PatchedProcess& process, const LoaderTrace* loader_trace, Needs& needs) {
    const auto lacks_stub = [&](const Needs::Install& each) {
      return find_stub(process, *each.image, each.bias) == nullptr;
    };
    if (std::ranges::none_of(needs.installs, lacks_stub)) return ok();
    const Result<pid_t> tid =
        tracer_.hold_one(process, loader_trace != nullptr ? loader_trace->tid() : 0,
                         failures_.tries(process.pid()) / 2);
    BOARDTAP_TRY(tid);
    if (linux::status_number(*tid, "Seccomp") != 0 && !Tracer::suspend_seccomp(*tid)) {
      needs.obstacle = kConfined;
      return Error{kConfined};
    }
    if (loader_trace == nullptr) {  // It may have called execve meanwhile.
      process = PatchedProcess(process.pid());
      needs = needs_of(job_, process, is_in_target(process.pid()));
    }
    for (const Needs::Install& each : needs.installs) {
      if (lacks_stub(each)) BOARDTAP_TRY(inject(tracer_, *tid, process, *each.image, each.bias));
    }
    return ok();
  }

  // A failure with `needs.obstacle` is for good.
  Status patch(PatchedProcess& process, const LoaderTrace* loader_trace, Needs& needs) {
    const auto check = [&]() -> Status {
      if (!process.tracee().cpu.has_uprobes && is_confined(process)) needs.obstacle = kConfined;
      return needs.obstacle.empty() ? ok() : Error{needs.obstacle};
    };
    BOARDTAP_TRY(check());
    BOARDTAP_TRY(add_stubs(process, loader_trace, needs));
    // No other thread can be in a file that is being loaded.
    bool needs_hold = false;
    for (const Needs::Install& each : needs.installs) {
      Stub* stub = find_stub(process, *each.image, each.bias);
      if (stub == nullptr) return Error{"its stub was unmapped"};
      BOARDTAP_TRY(switch_on(process, *stub, *each.image, job_.token));
      needs_hold |= loader_trace == nullptr || !loader_trace->is_fresh() ||
                    (!loader_trace->has_started() &&
                     loader_trace->address() - each.start >= each.end - each.start);
      tracer_.catch_up();
    }
    // From here on, the catchers would find the stubs.
    BOARDTAP_TRY(check());
    if (needs_hold && !process.tracee().patches_atomically) BOARDTAP_TRY(tracer_.hold(process));
    if (needs_hold) BOARDTAP_TRY(take_out(tracer_, process, false));
    for (const Needs::Install& each : needs.installs) {
      const Stub& stub = *find_stub(process, *each.image, each.bias);
      BOARDTAP_TRY(add_branches(tracer_, process, stub, *each.image));
    }
    return ok();
  }

  void report_gaps(pid_t pid, const Needs& needs) {
    if (!needs.unguarded.empty() && !catchers_.sees_seccomp() && job_.plan.has_seccomp &&
        !std::exchange(has_warned_of_guard_, true)) {
      failures_.warn(pid,
                     "may be killed for a probe if it asks for seccomp, since " + needs.unguarded);
    }
    if (needs.other_build.empty() && needs.replaced.empty()) return;
    failures_.warn_once(
        pid, needs.replaced.empty()
                 ? "is not probed in " + needs.other_build + ", since it has loaded another build"
                 : "has replaced the code of " + needs.replaced + ", and so lost its probes");
  }

  // If the patcher were killed, thunks would be left with no guard. Only the loader runs before
  // that.
  bool waits_for_guard(const PatchedProcess& process, LoaderTrace* loader_trace,
                       const Needs& needs) {
    const linux::Mapping* loader = needs.awaits_guard ? process.loader() : nullptr;
    if (loader == nullptr ||
        std::ranges::count(needs.installs, loader->start, &Needs::Install::start) > 0) {
      return false;
    }
    if (loader_trace != nullptr) return loader_trace->postpone();
    const pid_t tid = process.live_thread();
    if (!tracer_.keep(process.pid(), tid)) return false;
    traces_.emplace_back(ProcessEvent{.pid = process.pid(), .tid = tid, .time = monotonic_ns()});
    return true;
  }

  // Gives whether it changed the process.
  bool examine(pid_t pid, LoaderTrace* loader_trace, Needs& needs) {
    const bool is_retry = failures_.has(pid);
    if (failures_.is_refused(pid)) return false;
    PatchedProcess process(pid);
    needs = needs_of(job_, process, is_in_target(pid));
    // What it has only just mapped is its loader trace's to patch, once that is whole.
    tracer_.catch_up();
    if (loader_trace == nullptr && std::ranges::count(traces_, pid, &LoaderTrace::pid) > 0)
      return false;
    if (process.mappings().empty()) {
      is_ready_ ? failures_.refuse(pid) : failures_.forget(pid);  // It ran unprobed.
      return false;
    }
    // Its stubs make no system call, and the agent follows the files that have uprobes.
    if (process.tracee().cpu.has_uprobes) needs.unguarded = needs.other_build = "";
    report_gaps(pid, needs);
    if (needs.installs.empty() && needs.obstacle.empty()) {
      if (is_retry) failures_.settle(pid);
      return false;
    }
    const bool is_undone = !needs.installs.empty() && [&] {
      const Needs::Install& last = needs.installs.back();
      const Stub* stub = find_stub(process, *last.image, last.bias);
      return stub != nullptr && stub->state.token == job_.token && loader_trace == nullptr;
    }();
    if (is_ending_) {
      // One that is ending has lost its memory and not its patches.
      if (is_undone && !failures_.has(pid) && process.word(needs.installs.back().start) != 0)
        failures_.warn(pid, kUndone);
      return false;
    }
    if (waits_for_guard(process, loader_trace, needs)) return false;
    const Status status = patch(process, loader_trace, needs);
    if (!needs.obstacle.empty() && !process.stubs().empty() &&
        (process.tracee().patches_atomically || tracer_.hold(process))) {
      (void)take_out(tracer_, process, true);
    }
    tracer_.release();
    if (!status) {
      failures_.note_failure(pid, status.error(), !needs.obstacle.empty());
      return false;
    }
    failures_.settle(pid);
    const bool is_in_time = loader_trace != nullptr && !is_retry && !loader_trace->is_late() &&
                            (loader_trace->is_fresh() || process.threads().size() == 1);
    if (!is_ready_ || is_in_time) return true;
    failures_.warn(pid,
                   is_undone || (loader_trace != nullptr && !loader_trace->is_late() && !is_retry)
                       ? kUndone
                       : kLate);
    return true;
  }

  bool search() {
    const int64_t start = monotonic_ns();
    const std::vector<uint32_t> pids = linux::process_ids();
    bool has_changed = false;
    for (const uint32_t id : pids) {
      const auto pid = static_cast<pid_t>(id);
      if (pid == ::getpid() || pid == ::getppid() || catchers_.is_own(pid)) continue;
      if (!is_in_target(pid) && !knows_family_ && descends(pid)) family_.push_back(pid);
      Needs needs;
      if (is_in_scope(job_, pid, is_in_target(pid))) has_changed |= examine(pid, nullptr, needs);
      tracer_.catch_up();
      while (serve_stop()) {
      }
    }
    // The kernel may still have to tell of the forks of one that has ended.
    std::vector<pid_t> ended;
    for (const pid_t pid : family_) {
      if (::kill(pid, 0) != 0) ended.push_back(pid);
    }
    tracer_.catch_up();
    std::erase_if(family_, [&](pid_t pid) { return has(ended, pid); });
    failures_.forget_ended();
    knows_family_ = catchers_.is_on() && !has_lost_;
    const int64_t now = monotonic_ns();
    const int64_t share = is_ready_ && !has_changed ? (now - start) * kCheckShare : 0;
    next_search_ = now + (catchers_.is_on() ? std::clamp(share, kCheckPeriod, 10 * kCheckPeriod)
                                            : kBlindPeriod);
    return has_changed;
  }

  int request_for(LoaderTrace& loader_trace, int stop) {
    using enum LoaderTrace::Step;
    const LoaderTrace::Step step = loader_trace.at(stop);
    if (step == Wait) return PTRACE_CONT;
    if (step == Abandon) next_search_ = 0;
    if (step != Patch) return step == Follow ? PTRACE_SYSCALL : PTRACE_DETACH;
    if (loader_trace.is_new_program()) failures_.forget(loader_trace.pid());
    Needs needs;
    if (!examine(loader_trace.pid(), &loader_trace, needs) && loader_trace.is_late()) {
      const PatchedProcess process(loader_trace.pid());
      const linux::Mapping* mapping = process.mapping_at(loader_trace.address());
      if (mapping == nullptr || mapping->inode == 0) failures_.warn(loader_trace.pid(), kLate);
    }
    return loader_trace.goes_on(needs.is_loading, needs.lacks_library) ? PTRACE_SYSCALL
                                                                       : PTRACE_DETACH;
  }

  // Gives whether there was one.
  bool serve_stop() {
    const Tracer::Thread* thread = tracer_.next_stopped();
    if (thread == nullptr) return false;
    const pid_t tid = thread->tid;
    const int stop = thread->stop;
    const bool is_passive = thread->is_passive;
    tracer_.catch_up();
    LoaderTrace* loader_trace = trace_of(tid);
    const int request = loader_trace != nullptr          ? request_for(*loader_trace, stop)
                        : is_passive && !traces_.empty() ? PTRACE_CONT
                                                         : PTRACE_DETACH;
    if (request == PTRACE_DETACH)
      traces_.remove_if([&](LoaderTrace& each) { return each.tid() == tid; });
    tracer_.resume(tid, request);
    return true;
  }

  // Gives when it is next due.
  int64_t check_traces(int64_t now) {
    traces_.remove_if([&](const LoaderTrace& loader_trace) {
      const bool has_gone = tracer_.find(loader_trace.tid()) == nullptr;
      if (has_gone && loader_trace.is_awaited()) failures_.warn(loader_trace.pid(), kLate);
      return has_gone;
    });
    int64_t due = now + kSecond;
    for (const LoaderTrace& loader_trace : traces_) {
      if (now > loader_trace.deadline()) {
        tracer_.keep(loader_trace.pid(), loader_trace.tid());
      } else {
        due = std::min(due, loader_trace.deadline());
      }
    }
    return due;
  }

  // Gives false at the end of the run.
  bool serve() {
    tracer_.catch_up();
    bool is_busy = serve_stop();
    if (catchers_.has_lost_one()) {
      failures_.send(MessageKind::Warning,
                     "a process boardtap-catch has ended, so new programs may be probed late, "
                     "and one that asks for seccomp by its own system call may be killed");
    }
    if (catchers_.follow_cpus()) {
      knows_family_ = false;
      next_search_ = 0;
    }
    const int64_t now = monotonic_ns();
    int64_t due = check_traces(now);
    const std::vector<pid_t> unsettled = failures_.unsettled();
    if ((unsettled.empty() || now >= ready_by_) && !std::exchange(is_ready_, true)) {
      failures_.send(MessageKind::Ready, "");
    }
    // A try may be slow, and threads that are being traced through their loaders wait meanwhile.
    const int64_t next_retry = retried_at_ + (traces_.empty() ? kRetryPeriod : kCheckPeriod);
    if (!unsettled.empty() && !is_busy && now >= next_retry) {
      Needs needs;
      for (const pid_t pid : unsettled) examine(pid, nullptr, needs);
      retried_at_ = monotonic_ns();
      is_busy = true;
    } else if (!is_busy && now >= next_search_) {
      search();
      is_busy = true;
    }
    is_busy |= traces_.empty() && tracer_.has_only_passive();
    // After any work it must not sleep: a wait may have used up the signal of another's stop.
    std::vector<pollfd> sources{{life_, POLLIN, 0}};
    due = std::min(
        {due, next_search_, catchers_.watch(sources), unsettled.empty() ? kNever : next_retry});
    const int64_t pause = is_busy ? 0 : std::max<int64_t>(due - now, 0);
    const timespec timeout{static_cast<time_t>(pause / kSecond),
                           static_cast<long>(pause % kSecond)};
    sigset_t none;
    ::sigemptyset(&none);
    return ::ppoll(sources.data(), sources.size(), &timeout, &none) <= 0 || sources[0].revents == 0;
  }

  const Job& job_;
  const int life_;
  FailureLog failures_;
  Tracer tracer_;
  Catchers catchers_{job_, [this](const ProcessEvent& seen) { on_event(seen); }};
  std::list<LoaderTrace> traces_;
  std::vector<pid_t> family_;  // The target and its descendants.
  int64_t next_search_ = 0;
  int64_t retried_at_ = 0;
  int64_t ready_by_ = 0;
  bool knows_family_ = false;
  bool has_begun_ = false;
  bool is_ready_ = false;
  bool is_ending_ = false;
  bool has_lost_ = false;
  bool has_warned_of_guard_ = false;
};

}  // namespace

void run_main_loop(const Job& job, int life, int messages) { MainLoop(job, life, messages).run(); }

}  // namespace boardtap::agent::patcher
