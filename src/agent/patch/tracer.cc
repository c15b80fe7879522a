#include "agent/patch/tracer.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "agent/capture/threads.h"
#include "agent/liveness.h"
#include "agent/patch/exec_lock.h"
#include "agent/patch/process.h"
#include "base/clock.h"
#include "base/file.h"

namespace boardtap::agent::patch {
namespace {

constexpr int kCallStop = SIGTRAP | 0x80;
constexpr int kInterruptStop = SIGTRAP | PTRACE_EVENT_STOP << 8;

// How long a thread may stay in the kernel before it counts as held there. The child of a vfork
// runs in the same memory, so its parent gets longer.
constexpr int64_t kBlockedWait = 50 * kMillisecond;
constexpr int64_t kForkWait = kSecond;
constexpr int64_t kLongestWait = 10 * kSecond;
// Of a chase after a thread that always stops for another reason, or threads that start others.
constexpr int kMostRounds = 1000;

constexpr uint32_t kLargestSignalFrame = 1024;

// Numbers of 32-bit ARM's system calls.
constexpr uint16_t kFragileWaits[] = {
    252, 346, 441, 177, 421,  // epoll_wait and sigtimedwait
    298, 312, 420, 245, 426,  // semop, io_getevents and io_uring_enter
    // The rest are fragile on a socket that has a timeout.
    283, 285, 366,             // connect and accept
    289, 290, 296, 374,        // send
    291, 292, 297, 365, 417,   // recv
    3, 145, 392, 4, 146, 393,  // read and write
    187, 239, 340,             // sendfile and splice
};
// pause, select, nanosleep, poll, sigtimedwait and epoll_wait, which SA_RESTART does not restart.
constexpr uint16_t kWaitsForSignals[] = {29,  142, 335, 413, 162, 265, 407,
                                         168, 336, 414, 177, 421, 252};
constexpr uint32_t kForks[] = {120, 190, 435};
// These wait under a signal mask of their own, which older kernels show in place of the thread's.
constexpr uint32_t kMaskedWaits[] = {72, 179, 335, 336, 346, 413, 414, 441};

// It makes the call in the registers, and then puts back all that call() changed.
constexpr uint32_t kBootstrap[] = {
    0xef000000,  // svc 0
    0xe3a00002,  // mov r0, #SIG_SETMASK
    0xe1a01008,  // mov r1, r8
    0xe3a02000,  // mov r2, #0
    0xe3a03008,  // mov r3, #8
    0xe3a070af,  // mov r7, #rt_sigprocmask
    0xef000000,  // svc 0
    0xe28dd008,  // add sp, sp, #8
    0xe49d0004,  // pop {r0}
    0xe12cf000,  // msr apsr_nzcvqg, r0
    0xe8bddfff,  // pop {r0-r12, lr, pc}
};
static_assert(sizeof kBootstrap == Tracer::kCaveSize);

struct BootstrapFrame {
  uint32_t mask[2];
  uint32_t cpsr;
  uint32_t r[13];
  uint32_t lr;
  uint32_t pc;
};

long trace(int request, pid_t tid, uintptr_t address = 0, uintptr_t data = 0) {
  return ::syscall(SYS_ptrace, request, tid, address, data);
}

long trace(int request, pid_t tid, uintptr_t address, const void* data) {
  return trace(request, tid, address, reinterpret_cast<uintptr_t>(data));
}

int signal_of(int stop) { return stop < 0x80 ? stop : 0; }

bool has_ended(pid_t tid) {
  const std::string state = status_of(tid, "State");
  return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

uint64_t signals_in(pid_t tid, const char* name) {
  return std::strtoull(status_of(tid, name).c_str(), nullptr, 16);
}

// Whether it will run a signal handler when it goes on from that stop.
bool has_handler_due(pid_t tid, int stop) {
  uint64_t due =
      (signals_in(tid, "SigPnd") | signals_in(tid, "ShdPnd")) & ~signals_in(tid, "SigBlk");
  if (signal_of(stop) != 0) due |= uint64_t{1} << (stop - 1);
  return (due & signals_in(tid, "SigCgt")) != 0;
}

uint32_t call_size(const Registers& registers) {
  return (registers.cpsr & kThumbState) != 0 ? 2 : 4;
}

bool is_at_call(pid_t tid, const Registers& now) {
  unsigned long word = 0;
  trace(PTRACE_PEEKTEXT, tid, now.pc, &word);
  return call_size(now) == 2 ? (word & 0xffff) == 0xdf00 : (word & 0x0fffffff) == 0x0f000000;
}

std::string call_text(pid_t tid) {
  const MayWaitForExec reading;
  Result<std::string> text = read_file("/proc/" + std::to_string(tid) + "/syscall", 256);
  return text ? std::move(*text) : "";
}

// Older 32-bit kernels note the number of a call only while calls are being traced. Their
// /proc/ID/syscall then shows an old number, or 0, even for a thread that is in no call.
bool shows_call_numbers() {
  static const bool shows = call_text(::getpid()).starts_with(std::to_string(SYS_read) + " ");
  return shows;
}

// Whether the registers are those that a signal frame just below the stack pointer holds. An older
// frame may match, but then the program has had EINTR at this very place before.
bool has_signal_frame(pid_t tid, const Registers& now) {
  const auto word = [&](uint32_t address) {
    unsigned long value = 0;
    trace(PTRACE_PEEKDATA, tid, address, &value);
    return static_cast<uint32_t>(value);
  };
  for (uint32_t below = 12; below <= kLargestSignalFrame; below += 4) {
    const uint32_t at = (now.sp & ~3U) - below;
    if (word(at) == now.sp && word(at + 4) == now.lr && word(at + 8) == now.pc) return true;
  }
  return false;
}

bool has_left_handler(pid_t tid, const Registers& now) {
  if (!shows_call_numbers()) return has_signal_frame(tid, now);
  const std::string call = call_text(tid);
  return call.starts_with("119 ") || call.starts_with("173 ");  // sigreturn and rt_sigreturn
}

bool follows_call(pid_t tid, uint32_t pc) {
  const uint32_t before = Process(tid).word(pc - 4);
  return before >> 16 == 0xdf00 || (before & 0x0fffffff) == 0x0f000000;
}

// A stop makes a few waits fail with EINTR, and so does a signal that a traced thread ignores. They
// are made to start again.
void hide_stop(pid_t tid, int stop) {
  Registers now;
  if ((stop != kInterruptStop && signal_of(stop) == 0) || !get_registers(tid, now)) return;
  if (now.r[0] != static_cast<uint32_t>(-EINTR) || now.first_argument == UINT32_MAX ||
      std::ranges::count(kFragileWaits, now.r[7]) == 0 || has_handler_due(tid, stop)) {
    return;
  }
  // A return from a signal handler brings back the registers of a wait that did fail.
  if (has_left_handler(tid, now)) return;
  now.pc -= call_size(now);
  if (!is_at_call(tid, now)) return;
  now.r[0] = now.first_argument;
  set_registers(tid, now);
}

// A thread that has made a call for the tracer starts its own wait anew, and the kernel no longer
// knows that a signal should end it.
void end_wait_for_signal(pid_t tid) {
  Registers now;
  if (get_registers(tid, now) && std::ranges::count(kWaitsForSignals, now.r[7]) > 0 &&
      is_at_call(tid, now) && has_handler_due(tid, 0)) {
    now.pc += call_size(now);
    now.r[0] = static_cast<uint32_t>(-EINTR);
    set_registers(tid, now);
  }
}

// The stack pointer of a thread that has waited long enough in a system call, or else 0.
uint32_t blocked_at(pid_t tid, int64_t waited) {
  const std::string text = call_text(tid);
  if (text[0] < '0' || text[0] > '9') return 0;
  char* rest = nullptr;
  const unsigned long number = std::strtoul(text.c_str(), &rest, 10);
  const bool may_fork = !shows_call_numbers() || std::ranges::count(kForks, number) > 0;
  if (waited < kForkWait && may_fork) return 0;
  unsigned long word = 0;
  for (int i = 0; i < 7; i++) word = std::strtoul(rest, &rest, 16);
  const auto pc = static_cast<uint32_t>(std::strtoul(rest, nullptr, 16));
  return shows_call_numbers() || follows_call(tid, pc) ? static_cast<uint32_t>(word) : 0;
}

sigset_t child_signal() {
  sigset_t set;
  ::sigemptyset(&set);
  ::sigaddset(&set, SIGCHLD);
  return set;
}

}  // namespace

bool get_registers(pid_t tid, Registers& registers) {
  Registers room[2];  // A 64-bit thread fills more than one.
  iovec buffer{room, sizeof room};
  if (trace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &buffer) != 0) return false;
  registers = room[0];
  return buffer.iov_len == sizeof registers;
}

bool set_registers(pid_t tid, Registers registers) {
  const iovec buffer{&registers, sizeof registers};
  return trace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &buffer) == 0;
}

pid_t new_child_of(pid_t tid) {
  unsigned long child = 0;
  trace(PTRACE_GETEVENTMSG, tid, 0, &child);
  return static_cast<pid_t>(child);
}

std::string status_of(pid_t id, const char* name) {
  const Result<std::string> status = read_file("/proc/" + std::to_string(id) + "/status", 1 << 20);
  if (!status) return "";
  const std::string text = "\n" + *status;
  const std::string label = "\n" + std::string(name) + ":\t";
  const size_t at = text.find(label);
  if (at == std::string::npos) return "";
  return text.substr(at + label.size(), text.find('\n', at + 1) - at - label.size());
}

uint32_t status_number(pid_t id, const char* name) {
  return static_cast<uint32_t>(std::strtoul(status_of(id, name).c_str(), nullptr, 10));
}

Tracer::Tracer() {
  shows_call_numbers();  // Before the run's own probes on system calls change the answer.
  const sigset_t set = child_signal();
  ::sigprocmask(SIG_BLOCK, &set, nullptr);
}

Tracer::Thread* Tracer::find(pid_t tid) {
  const auto found = std::ranges::find(threads_, tid, &Thread::tid);
  return found != threads_.end() ? &*found : nullptr;
}

void Tracer::forget(pid_t tid) {
  std::erase_if(threads_, [&](const Thread& thread) { return thread.tid == tid; });
}

Tracer::Thread* Tracer::interrupt(pid_t pid, pid_t tid) {
  // A stop at a system call that is marked this way is no signal, should the tracer die in it.
  uintptr_t options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;
  if (follows) options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
  if (sees_exits) options |= PTRACE_O_TRACEEXIT;
  const MayWaitForExec attaching;
  trace(PTRACE_SEIZE, tid, 0, options);
  if (trace(PTRACE_INTERRUPT, tid) != 0) return nullptr;
  Thread* known = find(tid);
  return known != nullptr ? known : &threads_.emplace_back(Thread{tid, pid});
}

// Notes a stop of that thread, or for -1 of any. Collecting a stop would lose its signal if the
// tracer were then killed, so it only looks. Before Linux 4.7 it cannot.
Tracer::Thread* Tracer::look(pid_t tid) {
  while (true) {
    siginfo_t seen{};
    int status = 0;
    if (::waitid(tid < 0 ? P_ALL : P_PID, static_cast<id_t>(tid), &seen,
                 WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) {
      seen.si_pid = ::waitpid(tid, &status, WNOHANG | __WALL);
      seen.si_code = WIFSTOPPED(status) ? CLD_TRAPPED : CLD_EXITED;
      seen.si_status = status >> 8;
      if (seen.si_pid < 0 && tid > 0) forget(tid);
    } else if (seen.si_pid != 0 && seen.si_code != CLD_TRAPPED) {
      // Unless it is collected, it would be seen for ever. The gate may have been stopped.
      if (::waitpid(seen.si_pid, &status, WNOHANG | WUNTRACED | __WALL) <= 0) return nullptr;
    }
    if (seen.si_pid <= 0) return nullptr;
    if (seen.si_code != CLD_TRAPPED) {
      forget(seen.si_pid);
      continue;
    }
    Thread* thread = find(seen.si_pid);
    if (thread == nullptr) {
      const auto pid = static_cast<pid_t>(status_number(seen.si_pid, "Tgid"));
      thread = &threads_.emplace_back(Thread{.tid = seen.si_pid, .pid = pid, .is_new = true});
    }
    thread->stop = seen.si_status;
    hide_stop(thread->tid, thread->stop);
    return thread;
  }
}

Tracer::Thread* Tracer::next_stopped() { return look(-1); }

void Tracer::go_on(Thread& thread, int request) {
  trace(request, thread.tid, 0, static_cast<uintptr_t>(signal_of(thread.stop)));
  thread.stop = 0;
}

void Tracer::resume(pid_t tid) {
  Thread* thread = find(tid);
  if (thread == nullptr || thread->stop == 0) return;
  if (!follows && thread->steps <= 0) {
    go_on(*thread, PTRACE_DETACH);
    return forget(tid);
  }
  // SIGSTOP and its like keep it stopped.
  const bool is_stopped = thread->stop >> 8 == PTRACE_EVENT_STOP && thread->stop != kInterruptStop;
  go_on(*thread, is_stopped ? PTRACE_LISTEN : thread->steps > 0 ? PTRACE_SYSCALL : PTRACE_CONT);
}

// Null if it has ended. It has no `stop` if it is blocked, or time ran out.
Tracer::Thread* Tracer::wait_for(pid_t tid, bool may_be_blocked) {
  const sigset_t set = child_signal();
  keep_alive();
  for (const int64_t start = monotonic_ns();;) {
    Thread* thread = find(tid);
    if (thread == nullptr || thread->stop != 0) return thread;
    if (Thread* stopped = look(tid)) return stopped;
    if (thread = find(tid); thread == nullptr) return nullptr;
    const int64_t waited = monotonic_ns() - start;
    if (waited > kBlockedWait) {
      // A leader that ends before its threads is not reported until they have.
      if (has_ended(tid)) return nullptr;
      thread->blocked_sp = may_be_blocked ? blocked_at(tid, waited) : 0;
      if (thread->blocked_sp != 0 || waited > kLongestWait) return thread;
    }
    const timespec slice{0, 5 * kMillisecond};
    ::sigtimedwait(&set, nullptr, &slice);
  }
}

// Brings a thread that has been interrupted to where it is about to go back to its program. At
// other stops, the kernel has yet to settle its registers.
bool Tracer::halt(pid_t tid, bool may_be_blocked) {
  for (int stops = 0; Thread* thread = wait_for(tid, may_be_blocked); stops++) {
    if (thread->stop >> 8 == PTRACE_EVENT_STOP) return true;
    if (thread->stop == 0) return thread->blocked_sp != 0;
    if (stops == kMostRounds) return false;
    trace(PTRACE_INTERRUPT, tid);
    go_on(*thread, PTRACE_CONT);
  }
  if (Thread* ended = find(tid)) ended->is_held = false;
  return true;
}

Status Tracer::hold(pid_t pid) {
  std::vector<uint32_t> seen;
  size_t done = 0;
  for (int round = 0; round < kMostRounds; round++) {
    for (const uint32_t id : capture::ids_in_proc(std::to_string(pid) + "/task")) {
      if (std::ranges::count(seen, id) > 0) continue;
      const auto tid = static_cast<pid_t>(id);
      seen.push_back(id);
      if (Thread* thread = interrupt(pid, tid)) {
        thread->is_held = true;
        thread->is_new = false;
        thread->blocked_sp = 0;
      } else if (!has_ended(tid)) {
        const uint32_t other = status_number(tid, "TracerPid");
        return Error{other != 0 ? "process " + std::to_string(other) + " is tracing it"
                                : "the kernel does not let it be traced"};
      }
    }
    if (done == seen.size()) return ok();
    for (; done < seen.size(); done++) {
      if (!halt(static_cast<pid_t>(seen[done]), true)) return Error{kDoesNotStop};
    }
  }
  return Error{kDoesNotStop};
}

void Tracer::release() {
  for (size_t i = threads_.size(); i-- > 0;) {
    if (!std::exchange(threads_[i].is_held, false)) continue;
    // One that was blocked, or that a failure left, may have stopped since.
    const pid_t tid = threads_[i].tid;
    if (std::exchange(threads_[i].has_called, false)) end_wait_for_signal(tid);
    if (threads_[i].stop != 0 || look(tid) != nullptr) resume(tid);
  }
}

// One write of the registers starts the bootstrap. From then on, the thread needs no help.
std::optional<uint32_t> Tracer::call(const Process& process, pid_t tid, uint32_t cave,
                                     uint32_t number, const std::array<uint32_t, 6>& arguments) {
  Registers before;
  BootstrapFrame frame{};
  uint32_t displaced[std::size(kBootstrap)];
  if (!get_registers(tid, before) || (before.cpsr & kIfThenState) != 0) return std::nullopt;
  const bool masks = std::ranges::count(kMaskedWaits, before.r[7]) == 0 &&
                     trace(PTRACE_GETSIGMASK, tid, sizeof frame.mask, frame.mask) == 0;
  frame.cpsr = before.cpsr;
  std::memcpy(frame.r, before.r, sizeof frame.r);
  frame.lr = before.lr;
  frame.pc = before.pc | ((before.cpsr & kThumbState) != 0 ? 1 : 0);

  Registers now = before;
  std::ranges::copy(arguments, now.r);
  now.sp -= sizeof frame;
  now.r[7] = number;
  now.r[8] = masks ? now.sp : 0;
  now.pc = cave;
  now.cpsr &= ~kThumbState;
  if (!process.read(cave, displaced) || !process.write(now.sp, frame) ||
      !process.write(cave, kBootstrap) || !set_registers(tid, now)) {
    return std::nullopt;
  }
  const uint32_t all[] = {UINT32_MAX, UINT32_MAX};
  if (masks) trace(PTRACE_SETSIGMASK, tid, sizeof all, all);

  std::optional<uint32_t> result;
  Thread* thread = find(tid);
  thread->has_called = true;
  for (int stops = 0, round = 0; stops < 2 && signal_of(thread->stop) == 0; round++) {
    if (round == kMostRounds) return std::nullopt;
    go_on(*thread, PTRACE_SYSCALL);
    thread = wait_for(tid, false);
    if (thread == nullptr || thread->stop == 0) return std::nullopt;
    if (thread->stop == kCallStop) stops++;
  }
  if (thread->stop == kCallStop) {
    if (get_registers(tid, now)) result = now.r[0];
    if (!halt(tid, false) || find(tid) == nullptr) return std::nullopt;
  }
  if (masks) trace(PTRACE_SETSIGMASK, tid, sizeof frame.mask, frame.mask);
  if (!set_registers(tid, before)) return std::nullopt;
  process.write(cave, displaced);
  return halt(tid, false) ? result : std::nullopt;
}

}  // namespace boardtap::agent::patch
