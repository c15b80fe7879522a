#include "agent/sources/patcher/tracer.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/core/liveness.h"
#include "agent/sources/patcher/catchers.h"
#include "agent/sources/patcher/detour.h"
#include "agent/sources/patcher/new_thread.h"
#include "base/clock.h"
#include "base/file.h"
#include "linux/proc.h"

namespace boardtap::agent::patcher {
namespace {

// A stop at a system call that is marked this way is no signal, should the tracer die in it.
constexpr uintptr_t kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;

// How long a thread may stay in the kernel before it counts as held there. The child of a vfork
// runs in the same memory, so where that cannot be found, its parent gets longer.
constexpr int64_t kBlockedWait = 2 * kMillisecond;
constexpr int64_t kForkWait = kSecond / 2;
constexpr int64_t kMaxPassiveWait = 50 * kMillisecond;
constexpr int64_t kExecWait = 20 * kMillisecond;
// For the first thread to stop, for the others, and for a detour.
constexpr int64_t kFirstTimeout = kSecond / 4;
constexpr int64_t kShortTimeout = kSecond;
constexpr int64_t kLongTimeout = 10 * kSecond;
// However busy the tracer is, it stops putting off its death when a thread has waited so long.
constexpr int64_t kMaxStopTime = 15 * kSecond;
// Of a chase after a thread that always stops for another reason, or threads that start others.
constexpr int kMaxRounds = 1000;
constexpr size_t kMaxLookedAt = 32;
constexpr int kMaxBrakes = 4;
constexpr size_t kMaxVectorStateSize = 16 << 10;

const std::vector<Tracer::Thread>* attached = nullptr;

sigset_t waking_signals() {
  sigset_t set;
  ::sigemptyset(&set);
  ::sigaddset(&set, SIGCHLD);
  ::sigaddset(&set, kPoke);
  return set;
}

// An execve waits until the tracer has collected the threads that it has ended.
void collect_ended(const std::vector<Tracer::Thread>& threads) {
  for (const Tracer::Thread& thread : threads) {
    if (has_ended(thread.tid)) ::waitpid(thread.tid, nullptr, WNOHANG | __WALL);
  }
}

// It also has a lock that this needs, so a timer interrupts the wait for that.
bool seize(pid_t tid, const std::vector<Tracer::Thread>& threads) {
  const itimerval often{{0, 20'000}, {0, 20'000}};
  const itimerval never{};
  attached = &threads;
  struct sigaction action {};
  action.sa_handler = [](int) { collect_ended(*attached); };  // It interrupts only the call below.
  ::sigaction(SIGALRM, &action, nullptr);
  ::setitimer(ITIMER_REAL, &often, nullptr);
  const bool is_seized = trace(PTRACE_SEIZE, tid, 0, kOptions) == 0;
  ::setitimer(ITIMER_REAL, &never, nullptr);
  return is_seized;
}

bool go_on(Tracer::Thread& thread, int request) {
  const int signal = signal_of(std::exchange(thread.stop, 0));
  return trace(request, thread.tid, 0, static_cast<uintptr_t>(signal)) == 0;
}

long compare_memory(pid_t a, uint32_t b) { return ::syscall(SYS_kcmp, a, b, KCMP_VM, 0, 0); }

}  // namespace

Error why_untraceable(pid_t tid) {
  const uint64_t other = linux::status_number(tid, "TracerPid");
  return {other != 0 ? "process " + std::to_string(other) + " is tracing it"
                     : "the kernel does not let it be traced"};
}

Tracer::Tracer() : knows_sharers_(compare_memory(::getpid(), ::getpid()) == 0) {
  shows_call_numbers();
  const sigset_t set = waking_signals();
  ::sigprocmask(SIG_BLOCK, &set, nullptr);
  for (const int number : {SIGCHLD, kPoke}) ::signal(number, [](int) {});
}

// It must outrank what it has stopped, or a thread of middling priority could stretch the stop.
void Tracer::settle() {
  int priority = wants_brake_ ? kCatcherPriority + 1 : 0;
  for (const Thread& thread : threads_) {
    if (thread.priority != 0) priority = std::max(priority, thread.priority + 1);
  }
  if (priority != priority_of(0)) set_own_priority(priority);

  const int64_t now = threads_.empty() ? 0 : monotonic_ns();
  const auto is_overdue = [&](const Thread& thread) {
    return thread.stop != 0 && now > thread.stopped_at + kMaxStopTime;
  };
  if (now == armed_at_ || (now != 0 && armed_at_ != 0 && now < armed_at_ + kSecond / 4) ||
      std::ranges::any_of(threads_, is_overdue)) {
    return;
  }
  armed_at_ = now;
  revival_.set(now != 0 ? 1 : 0);
  death_.set(now != 0 ? kSecondsUntilKilled : 0);
}

void Tracer::catch_up() {
  keep_alive();
  if (catchers_ != nullptr) catchers_->serve();
  poll_passive();
  settle();
}

Tracer::Thread* Tracer::find(pid_t tid) {
  const auto found = std::ranges::find(threads_, tid, &Thread::tid);
  return found != threads_.end() ? &*found : nullptr;
}

void Tracer::forget(pid_t tid) {
  std::erase_if(threads_, [&](const Thread& thread) { return thread.tid == tid; });
}

// Null if it cannot be traced. With `process`, it first notes the call that the thread is in.
Tracer::Thread* Tracer::interrupt(pid_t pid, pid_t tid, const PatchedProcess* process) {
  Thread* known = find(tid);
  if (known != nullptr) known->is_passive = false;
  if (known != nullptr && known->stop != 0) return known;
  // Once it is attached, a signal that it ignores may end its sleep at any moment.
  std::optional<Sleep> sleep = process != nullptr ? sleep_of(tid, *process) : std::nullopt;
  const int64_t since = sleep && (!sleep->call || sleep->call->is_timed()) ? asleep_since(tid) : 0;
  if (known == nullptr) threads_.push_back({.tid = tid, .pid = pid});
  if (armed_at_ == 0) {
    const int priority = priority_of(0);
    settle();
    set_own_priority(priority);
  }
  if (known == nullptr) seize(tid, threads_);
  Thread& thread = *find(tid);
  if (sleep) sleep->since = since;
  if (sleep || known == nullptr) thread.sleep = sleep;
  thread.priority = priority_of(tid);
  if (thread.priority >= priority_of(0) && thread.priority != 0) settle();
  thread.stopped_at = monotonic_ns();
  if (trace(PTRACE_INTERRUPT, tid) == 0) return &thread;
  forget(tid);
  return nullptr;
}

bool Tracer::keep(pid_t pid, pid_t tid) {
  Thread* thread = interrupt(pid, tid, nullptr);
  if (thread != nullptr) thread->is_kept = true;
  return thread != nullptr;
}

bool Tracer::attach_siblings(pid_t pid, pid_t traced) {
  // Such signals are sent to a process's first thread, and to the parent of a child.
  const std::string children =
      linux::proc_path(traced, "task/") + std::to_string(traced) + "/children";
  if (const auto listed = read_file(children, 1); traced != pid && listed && listed->empty())
    return false;
  for (const uint32_t id : linux::thread_ids(pid)) {
    const auto tid = static_cast<pid_t>(id);
    if (tid == traced || find(tid) != nullptr) continue;
    if (!seize(tid, threads_)) continue;
    threads_.push_back({.tid = tid, .pid = pid, .is_passive = true});
  }
  return true;
}

// Until a stop has been looked at, the tracer's death would leave its effects.
void Tracer::poll_passive() {
  for (size_t i = std::min(threads_.size(), kMaxLookedAt); i-- > 0;) {
    if (threads_[i].is_passive && threads_[i].stop == 0) poll_thread(threads_[i].tid);
  }
}

bool Tracer::has_only_passive() const {
  const auto is_unwanted = [now = monotonic_ns()](const Thread& thread) {
    const bool is_given_up =
        !thread.is_kept && thread.stop == 0 && now > thread.stopped_at + kMaxStopTime;
    return thread.is_passive || is_given_up;
  };
  return !threads_.empty() && std::ranges::all_of(threads_, is_unwanted);
}

// A thread that such a signal has woken must first come to its stop.
void Tracer::finish_passive() {
  const timespec pause{0, kMillisecond / 4};
  const int64_t limit = monotonic_ns() + kMaxPassiveWait;
  for (bool is_due = true; is_due && monotonic_ns() < limit;) {
    is_due = false;
    pid_t clear = 0;
    for (const Thread& thread : threads_) {
      if (thread.pid == clear) continue;
      const uint64_t pending = signals_in(thread.tid, "ShdPnd");
      if (pending == 0) clear = thread.pid;
      is_due |= pending != 0 && (pending & ~signals_in(thread.tid, "SigBlk")) != 0;
    }
    while (const Thread* stopped = next_stopped()) resume(stopped->tid, PTRACE_DETACH);
    is_due &= catchers_ == nullptr || !catchers_->is_waiting();
    if (is_due) ::nanosleep(&pause, nullptr);
  }
}

void Tracer::repeat(const std::function<bool()>& step) {
  const auto set_worker = [this](pid_t tid) {
    if (catchers_ != nullptr) catchers_->set_worker(tid);
  };
  bool goes_on = true;
  while (goes_on) {
    // Between two threads, the catchers must not keep it from running.
    set_own_priority(kCatcherPriority + 1);
    run_in_new_thread([&] {
      set_worker(static_cast<pid_t>(::syscall(SYS_gettid)));
      while ((goes_on = step()) && !has_only_passive()) {
      }
      finish_passive();
      set_own_priority(kCatcherPriority + 1);
      set_worker(0);
    });
    threads_.clear();
  }
  set_worker(::getpid());
  settle();
}

// Notes a stop of that thread, or for -1 of any. Collecting a stop would lose its signal if the
// tracer were then killed, so it only looks. Before Linux 4.7 it cannot.
Tracer::Thread* Tracer::poll_thread(pid_t tid) {
  while (true) {
    siginfo_t seen{};
    int status = 0;
    if (::waitid(tid < 0 ? P_ALL : P_PID, static_cast<id_t>(tid), &seen,
                 WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
      seen.si_pid = ::waitpid(tid, &status, WNOHANG | __WALL);
      seen.si_code = WIFSTOPPED(status) ? CLD_TRAPPED : CLD_EXITED;
      seen.si_status = status >> 8;
      if (seen.si_pid < 0 && tid > 0) forget(tid);
    } else if (seen.si_pid != 0 &&
               (seen.si_code != CLD_TRAPPED || event_of(seen.si_status) == PTRACE_EVENT_EXEC)) {
      // An end, or the stop of a catcher, would be seen for ever. After an execve that may have
      // changed the thread's id, ptrace fails until the stop is collected.
      if (::waitpid(seen.si_pid, &status, WNOHANG | WUNTRACED | __WALL) <= 0) return nullptr;
    }
    if (seen.si_pid <= 0) return nullptr;
    if (seen.si_code != CLD_TRAPPED) {
      forget(seen.si_pid);
      continue;
    }
    // A thread that calls execve takes over the id of its process.
    Thread* thread = find(seen.si_pid);
    if (thread == nullptr) thread = &threads_.emplace_back(Thread{seen.si_pid, seen.si_pid});
    thread->stop = seen.si_status;
    if (thread->stopped_at == 0) thread->stopped_at = monotonic_ns();
    hide_stop(thread->tid, thread->stop, thread->sleep);
    return thread;
  }
}

Tracer::Thread* Tracer::next_stopped() {
  for (size_t i = threads_.size(); i-- > 0;) {
    if (threads_[i].stop != 0) return &threads_[i];
    if (Thread* stopped = poll_thread(threads_[i].tid)) return stopped;
  }
  return poll_thread(-1);
}

void Tracer::resume(pid_t tid, int request) {
  Thread* thread = find(tid);
  if (thread == nullptr || thread->stop == 0) return;
  // SIGSTOP and its like keep it stopped.
  const bool is_stopped =
      event_of(thread->stop) == PTRACE_EVENT_STOP && thread->stop != kInterruptStop;
  const Stop stop{monotonic_ns() - thread->stopped_at, tid};
  if (!thread->is_passive) thread->sleep.reset();
  thread->is_kept = request != PTRACE_DETACH && !thread->is_passive;
  // One that has been killed meanwhile must still be collected.
  if (!go_on(*thread, is_stopped && request != PTRACE_DETACH ? PTRACE_LISTEN : request)) return;
  thread->stopped_at = 0;
  Stop& longest = longest_[thread->priority != 0 ? 1 : 0];
  if (stop.length > longest.length) longest = stop;
  if (request == PTRACE_DETACH) forget(tid);
}

bool Tracer::keeps_others_than(pid_t tid) const {
  return std::ranges::any_of(threads_,
                             [&](const Thread& each) { return each.is_kept && each.tid != tid; });
}

// Null if it has ended. It has no `stop` if time ran out, or if it is blocked and has a `sleep`.
Tracer::Thread* Tracer::wait_for(pid_t tid, int64_t timeout, const PatchedProcess* if_blocked) {
  const sigset_t set = waking_signals();
  for (const int64_t start = monotonic_ns();;) {
    Thread* thread = find(tid);
    if (thread == nullptr || thread->stop != 0) return thread;
    if (Thread* stopped = poll_thread(tid)) return stopped;
    if (thread = find(tid); thread == nullptr) return nullptr;
    const int64_t waited = monotonic_ns() - start;
    if (waited > kBlockedWait) {
      // A leader that ends before its threads is not reported until they have.
      if (has_ended(tid)) return nullptr;
      if (waited > kExecWait) collect_ended(threads_);
      const auto sleep = if_blocked != nullptr ? sleep_of(tid, *if_blocked) : std::nullopt;
      if (sleep && (knows_sharers_ || !sleep->may_be(Call::kForks) || waited > kForkWait)) {
        if (!thread->sleep || thread->sleep->sp != sleep->sp) thread->sleep = sleep;
        return thread;
      }
      if (waited > timeout ||
          (timeout == kFirstTimeout && waited > kExecWait && keeps_others_than(tid))) {
        thread->sleep.reset();
        return thread;
      }
    }
    const timespec slice{0, kBlockedWait};
    ::sigtimedwait(&set, nullptr, &slice);
    catch_up();
  }
}

// Brings a thread that has been interrupted to where it is about to go back to its program. At
// other stops, the kernel has yet to settle its registers.
bool Tracer::halt(pid_t tid, int64_t timeout, const PatchedProcess* if_blocked) {
  for (int stops = 0; Thread* thread = wait_for(tid, timeout, if_blocked); stops++) {
    if (event_of(thread->stop) == PTRACE_EVENT_STOP) return true;
    if (thread->stop == 0) return thread->sleep.has_value();
    if (stops == kMaxRounds) return false;
    trace(PTRACE_INTERRUPT, tid);
    go_on(*thread, PTRACE_CONT);
  }
  if (Thread* ended = find(tid)) ended->is_held = false;
  ended_.push_back(static_cast<uint32_t>(tid));
  return true;
}

Status Tracer::hold_threads(const PatchedProcess& process, const std::vector<uint32_t>& tids,
                            int64_t timeout) {
  bool has_siblings = false;
  for (const uint32_t id : tids) {
    const auto tid = static_cast<pid_t>(id);
    if (!has_siblings) has_siblings = attach_siblings(process.pid(), tid);
    if (Thread* thread = interrupt(process.pid(), tid, &process)) {
      thread->is_held = true;
    } else if (!has_ended(tid)) {
      return why_untraceable(tid);
    }
    if (catchers_ != nullptr && catchers_->is_waiting()) catch_up();
  }
  for (const uint32_t id : tids) {
    const PatchedProcess* if_blocked = timeout == kShortTimeout ? &process : nullptr;
    if (!halt(static_cast<pid_t>(id), timeout, if_blocked)) return Error{kDoesNotStop};
  }
  return ok();
}

Result<pid_t> Tracer::hold_one(const PatchedProcess& process, pid_t wanted, int turn) {
  std::vector<std::pair<int64_t, int64_t>> choices;
  for (const uint32_t id : wanted == 0 ? process.threads() : std::vector<uint32_t>()) {
    const auto tid = static_cast<pid_t>(id);
    const std::string state = linux::status_text(tid, "State");
    if (state.empty() || state[0] == 'Z') continue;
    const std::optional<Sleep> sleep = sleep_of(tid, process);
    const bool is_fragile = sleep && sleep->may_be(Call::kFragile);
    const int cost = (state[0] == 'D' ? 16 : 0) + (priority_of(tid) != 0 ? 8 : 0) +
                     (is_fragile ? 4 : 0) + (tid == process.pid() ? 2 : 0) +
                     (sleep && sleep->may_be(Call::kMasks) ? 1 : 0);
    choices.emplace_back(cost, tid);
    if (cost == 0 && turn == 0) break;
    catch_up();
  }
  std::ranges::sort(choices);
  if (!choices.empty()) {
    wanted = static_cast<pid_t>(choices[static_cast<size_t>(turn) % choices.size()].second);
  }
  if (wanted != 0) {
    BOARDTAP_TRY(hold_threads(process, {static_cast<uint32_t>(wanted)}, kFirstTimeout));
  }
  const Thread* held = find(wanted);
  if (held == nullptr || !held->is_held) return Error{"its threads keep ending"};
  return wanted;
}

// A stop would disturb some waits, so a thread that is in one is left there, and the brake keeps it
// from going on. Real-time threads, which no brake holds, are stopped last.
Status Tracer::hold_all(const PatchedProcess& process, bool may_brake) {
  const auto own = process.live_thread();
  std::vector<uint32_t> sharers{static_cast<uint32_t>(process.pid())};
  for (const uint32_t pid : knows_sharers_ ? linux::process_ids() : std::vector<uint32_t>()) {
    if (pid != sharers[0] && compare_memory(own, pid) == 0) sharers.push_back(pid);
  }
  for (int round = 0, brakes = 0; round < kMaxRounds; round++) {
    std::vector<uint32_t> ordinary;
    std::vector<uint32_t> real_time;
    sleepers_.clear();
    for (const uint32_t pid : sharers) {
      for (const uint32_t id : linux::thread_ids(pid)) {
        const auto tid = static_cast<pid_t>(id);
        const Thread* known = find(tid);
        if ((known != nullptr && known->is_held) || std::ranges::count(ended_, id) > 0) continue;
        const bool is_real_time = priority_of(tid) != 0;
        const auto sleep = may_brake && !is_real_time && (known == nullptr || known->is_passive)
                               ? sleep_of(tid, process)
                               : std::nullopt;
        if (sleep && sleep->may_be(Call::kFragile)) {
          sleepers_.push_back(sleep->sp);
        } else {
          (is_real_time ? real_time : ordinary).push_back(id);
        }
      }
    }
    if (!ordinary.empty() && wants_brake_) {
      wants_brake_ = false;
      catchers_->release_brake();
      may_brake = brakes < kMaxBrakes;
    } else if (ordinary.empty() && !sleepers_.empty() && !wants_brake_) {
      wants_brake_ = true;
      settle();
      wants_brake_ = may_brake = catchers_->brake();
      brakes++;
      continue;
    }
    if (ordinary.empty() && real_time.empty()) return ok();
    BOARDTAP_TRY(hold_threads(process, ordinary.empty() ? real_time : ordinary, kShortTimeout));
  }
  return Error{kDoesNotStop};
}

Status Tracer::hold(const PatchedProcess& process) {
  return hold_all(process, catchers_ != nullptr && catchers_->is_on() && catchers_->is_real_time());
}

Status Tracer::keep_still(const PatchedProcess& process) {
  if (catchers_ != nullptr && catchers_->is_waiting()) catch_up();
  if (!wants_brake_ || catchers_->is_braking()) return ok();
  // The work is too long for the rest of the board to wait for.
  wants_brake_ = false;
  catchers_->release_brake();
  holds_++;
  return hold_all(process, false);
}

std::vector<pid_t> Tracer::stopped() const {
  std::vector<pid_t> tids;
  for (const Thread& thread : threads_) {
    if (thread.is_held && thread.stop != 0) tids.push_back(thread.tid);
  }
  return tids;
}

std::vector<Word> Tracer::sleeping_stacks() const {
  std::vector<Word> stacks = sleepers_;
  for (const Thread& thread : threads_) {
    if (thread.is_held && thread.stop == 0 && thread.sleep) stacks.push_back(thread.sleep->sp);
  }
  return stacks;
}

// Only the kernel knows whether a handler ends a call, so the thread must be in it for the signal.
void Tracer::resume_call(pid_t tid) {
  Thread* thread = find(tid);
  uint64_t mask = 0;
  const uint64_t all = UINT64_MAX;
  if (thread == nullptr || !std::exchange(thread->has_called, false) ||
      resume_wait(tid, thread->sleep) || trace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) != 0) {
    return;
  }
  trace(PTRACE_SETSIGMASK, tid, sizeof all, &all);
  for (int round = 0;
       round < kMaxRounds && thread != nullptr && thread->stop != 0 && thread->stop != kCallStop;
       round++) {
    go_on(*thread, PTRACE_SYSCALL);
    thread = wait_for(tid, kLongTimeout, nullptr);
  }
  trace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
}

// The last to be stopped go on first.
void Tracer::release() {
  for (const pid_t tid : stopped()) resume_call(tid);
  for (size_t i = threads_.size(); i-- > 0;) {
    Thread& thread = threads_[i];
    if (!std::exchange(thread.is_held, false)) continue;
    const pid_t tid = thread.tid;
    // One that was blocked, or that a failure left, may have stopped since.
    if (!thread.is_kept && (thread.stop != 0 || poll_thread(tid) != nullptr))
      resume(tid, PTRACE_DETACH);
  }
  if (std::exchange(wants_brake_, false)) catchers_->release_brake();
  sleepers_.clear();
  ended_.clear();
  catch_up();
}

bool Tracer::suspend_seccomp(pid_t tid) {
  return trace(PTRACE_SETOPTIONS, tid, 0, kOptions | PTRACE_O_SUSPEND_SECCOMP) == 0;
}

std::optional<long> Tracer::call(const PatchedProcess& process, pid_t tid, Word code, Word number,
                                 const std::array<Word, 6>& arguments) {
  Detour detour{code};
  if (!get_registers(tid, detour.before)) return std::nullopt;
  detour.call = detour.before;
  std::ranges::copy(arguments, detour.call.r);
  detour.call.number() = number;
  uint64_t mask = 0;
  if (!has_own_mask(detour.before) && trace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) == 0) {
    detour.mask = &mask;
  }
  const int vector_set = process.tracee().vector_set;
  std::string vectors(vector_set != 0 ? kMaxVectorStateSize : 0, '\0');
  if (vector_set != 0) {
    vectors.resize(
        copy_registers(PTRACE_GETREGSET, tid, vector_set, vectors.data(), vectors.size()));
  }
  if (!detour.start(tid, process)) return std::nullopt;
  const uint64_t all = UINT64_MAX;
  if (detour.mask != nullptr) trace(PTRACE_SETSIGMASK, tid, sizeof all, &all);

  Thread* thread = find(tid);
  thread->has_called = true;
  for (int stops = 0, round = 0; stops < 2 && is_ignored(tid, signal_of(thread->stop)); round++) {
    if (round == kMaxRounds) return std::nullopt;
    go_on(*thread, PTRACE_SYSCALL);
    thread = wait_for(tid, kLongTimeout, nullptr);
    // Another thread's execve may have ended it, and taken its id.
    if (thread == nullptr || thread->stop == 0 || event_of(thread->stop) == PTRACE_EVENT_EXEC) {
      return std::nullopt;
    }
    if (thread->stop == kCallStop) stops++;
  }
  std::optional<long> result;
  Registers now;
  if (thread->stop == kCallStop) {
    if (get_registers(tid, now)) result = now.result();
    if (!halt(tid, kLongTimeout, nullptr)) return std::nullopt;
  }
  if (!get_registers(tid, now) || now.pc() - code > 4) return std::nullopt;
  if (detour.mask != nullptr) trace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
  if (!vectors.empty()) {
    copy_registers(PTRACE_SETREGSET, tid, vector_set, vectors.data(), vectors.size());
  }
  if (!set_registers(tid, detour.before)) return std::nullopt;
  return halt(tid, kLongTimeout, nullptr) ? result : std::nullopt;
}

}  // namespace boardtap::agent::patcher
