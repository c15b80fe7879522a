#include "agent/sources/patcher/waits.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "agent/sources/patcher/detour.h"
#include "base/clock.h"
#include "base/parse.h"
#include "linux/maps.h"
#include "linux/proc.h"

namespace boardtap::agent::patcher {
namespace {

constexpr Word kMaxParts = 1024;  // Of a vector.
constexpr size_t kMaxPartsLeft = 256;

Word peek_word(pid_t tid, Word address) {
  Word word = 0;
  trace(PTRACE_PEEKTEXT, tid, address, &word);
  return word;
}

bool is_at_call(pid_t tid, const Registers& now) {
  return now.tracee().is_call(static_cast<uint32_t>(peek_word(tid, now.pc())), now.status());
}

// Whether it will run a signal handler when it goes on from that stop.
bool has_handler_due(pid_t tid, int stop) {
  uint64_t due =
      (signals_in(tid, "SigPnd") | signals_in(tid, "ShdPnd")) & ~signals_in(tid, "SigBlk");
  if (signal_of(stop) != 0) due |= uint64_t{1} << (stop - 1);
  return (due & signals_in(tid, "SigCgt")) != 0;
}

// Whether the registers are those that a signal frame just below the stack pointer holds. An older
// frame may match, but then the program has had EINTR at this very place before.
bool has_signal_frame(pid_t tid, const Registers& now) {
  const arch::Tracee& tracee = now.tracee();
  const arch::RegisterNumbers& numbers = tracee.cpu.registers;
  const Word size = tracee.cpu.word_size;
  for (Word below = tracee.nearest_signal_frame; below <= tracee.farthest_signal_frame;
       below += size) {
    Word at = now.sp() / size * size - below;
    uint32_t number = numbers.sp;
    for (; number <= numbers.pc && tracee.as_word(peek_word(tid, at)) == now.r[number]; at += size)
      number++;
    if (number > numbers.pc) return true;
  }
  return false;
}

// A return from a signal handler brings back the registers of a call that the signal did end.
bool has_left_handler(pid_t tid, const Registers& now) {
  if (!now.tracee().shows_sigreturn || !shows_call_numbers()) return has_signal_frame(tid, now);
  const Word number = std::strtoul(linux::read_proc(tid, "syscall").c_str(), nullptr, 10);
  return now.tracee().syscall_numbered(number) == arch::Syscall::Sigreturn;
}

// From Linux 5.3, ptrace gives the arguments of a call at a stop whose siginfo says seccomp.
std::optional<Word> first_argument_by_syscall_info(pid_t tid, const Registers& now) {
  siginfo_t own{};
  if (trace(PTRACE_GETSIGINFO, tid, 0, &own) != 0) return std::nullopt;
  siginfo_t seccomp = own;
  seccomp.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
  __ptrace_syscall_info call{};
  trace(PTRACE_SETSIGINFO, tid, 0, &seccomp);
  trace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call);
  trace(PTRACE_SETSIGINFO, tid, 0, &own);
  const uint64_t* arguments = call.seccomp.args;
  if (call.op != PTRACE_SYSCALL_INFO_SECCOMP ||
      !std::equal(arguments + 1, arguments + 6, now.r + 1)) {
    return std::nullopt;
  }
  return static_cast<Word>(arguments[0]);
}

// The result has replaced it, and only some CPUs keep it among the registers that ptrace shows. On
// older kernels, /proc shows it while the thread counts as being in a call.
std::optional<Word> first_argument_of(pid_t tid, const Registers& now) {
  const arch::Tracee& tracee = now.tracee();
  if (tracee.shows_first_argument()) {
    const Word first = now.r[tracee.cpu.system_call.saved_first_argument];
    return first != tracee.as_word(~Word{0}) ? std::optional(first) : std::nullopt;
  }
  if (const std::optional<Word> first = first_argument_by_syscall_info(tid, now)) return first;
  auto number = static_cast<int>(now.number());
  copy_registers(PTRACE_SETREGSET, tid, tracee.call_number_set, &number, sizeof number);
  const std::string text = linux::read_proc(tid, "syscall");
  const std::string start = std::to_string(std::exchange(number, -1)) + " ";
  copy_registers(PTRACE_SETREGSET, tid, tracee.call_number_set, &number, sizeof number);
  if (!text.starts_with(start)) return std::nullopt;
  const auto shown = static_cast<Word>(leading_number(&text[start.size()], 16));
  return shown != now.r[0] ? std::optional(shown) : std::nullopt;
}

// `after` is at the instruction that follows the call.
bool is_same_call(const std::optional<Sleep>& sleep, const Registers& after) {
  return sleep && sleep->pc == after.pc() && sleep->sp == after.sp() &&
         (!sleep->call || std::equal(sleep->arguments + 1, sleep->arguments + 6, after.r + 1));
}

// A C library's function for a call has no more use for its registers. Inline code may have.
bool may_change_registers(const PatchedProcess& process, Word pc) {
  const linux::Mapping* code = process.mapping_at(pc);
  return code != nullptr && code->inode != 0 &&
         (process::is_c_library(*code) || code->path.find("/libpthread") != std::string::npos ||
          code->path.find("/librt") != std::string::npos ||
          std::ranges::none_of(process.mappings(), process::is_c_library));
}

int64_t last_run(pid_t tid) {
  const std::string text = linux::read_proc(tid, "sched");
  const size_t at = text.find(':', text.find("\nse.exec_start"));
  if (at == std::string::npos) return 0;
  std::string_view rest = &text[at + 1];
  const uint64_t whole = take_number(rest);
  return rest.starts_with('.')
             ? static_cast<int64_t>(whole * kMillisecond + leading_number(rest.substr(1)))
             : 0;
}

void shorten_timeout(const PatchedProcess& process, const Call& call, int64_t waited,
                     Registers& again) {
  Word& timeout = again.r[call.argument];
  if (call.form == Call::kMilliseconds) {
    const auto whole = static_cast<int32_t>(timeout);
    if (whole > 0) timeout = static_cast<Word>(std::max<int64_t>(whole - waited / kMillisecond, 0));
    return;
  }
  const size_t size = call.form == Call::kTimespec64 ? 8 : again.tracee().cpu.word_size;
  int64_t seconds = 0;
  int32_t fraction = 0;
  if (!process.read(timeout, &seconds, size) || !process.read(timeout + size, fraction) ||
      seconds > INT32_MAX) {
    return;
  }
  const int64_t left = std::max<int64_t>(seconds * kSecond + fraction - waited, 0);
  const int64_t parts[] = {left / kSecond, left % kSecond};
  const Word copy = again.sp() - kScratchSize;
  if (process.write(copy, &parts[0], size) && process.write(copy + size, &parts[1], size)) {
    timeout = copy;
  }
}

// A line goes "... TYPE STATE INODE PATH", and the inode is padded to five places.
bool is_unix_stream(pid_t tid, uint64_t inode) {
  std::string number = std::to_string(inode);
  number.insert(0, 5 - std::min<size_t>(number.size(), 5), ' ');
  const std::string sockets = linux::read_proc(tid, "net/unix");
  return sockets.find(" 0001 03 " + number + " ") != std::string::npos ||
         sockets.find(" 0001 03 " + number + "\n") != std::string::npos;
}

// Whether only a signal makes that call on that descriptor give less than was asked for.
bool waits_for_all(pid_t tid, const Call& call, const Registers& again, bool was_asleep) {
  const Word flags = call.argument != 0 ? again.r[call.argument] : 0;
  const std::string number = std::to_string(static_cast<int>(again.r[0]));
  const std::string link = linux::proc_path(tid, "fd/") + number;
  const std::string details = linux::read_proc(tid, "fdinfo/" + number);
  const std::string_view open_flags = linux::labelled_value(details, "flags");
  struct stat file {};
  if ((flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB)) != 0 || open_flags.empty() ||
      (leading_number(open_flags, 8) & O_NONBLOCK) != 0 || ::stat(link.c_str(), &file) != 0) {
    return false;
  }
  if (call.form != Call::kReceipt) {
    return S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) ||
           (S_ISCHR(file.st_mode) && was_asleep);
  }
  char name[32] = {};
  ::getxattr(link.c_str(), "system.sockprotoname", name, sizeof name - 1);
  const std::string_view protocol = name;
  return (flags & MSG_WAITALL) != 0 &&
         (protocol.starts_with("TCP") ||
          (protocol.starts_with("UNIX") && is_unix_stream(tid, file.st_ino)));
}

// Puts what is left of a vector, and for sendmsg its header, below the stack pointer.
bool copy_rest(const PatchedProcess& process, const Call& call, Word done, Detour& detour) {
  enum { kParts = 2, kCount, kControl, kControlSize, kHeaderWords = 7 };
  Registers& again = detour.call;
  const bool is_message = call.form == Call::kMessage;
  std::vector<Word> header = process.words(again.r[1], is_message ? kHeaderWords : 0);
  if (is_message && header.empty()) return false;
  Word& address = is_message ? header[kParts] : again.r[1];
  Word& count = is_message ? header[kCount] : again.r[2];
  const std::vector<Word> parts = process.words(address, 2 * std::min(count, kMaxParts));
  std::vector<Word> rest;
  for (size_t i = 0; i < parts.size(); i += 2) {
    const Word sent = std::min(done, parts[i + 1]);
    done -= sent;
    if (sent < parts[i + 1]) rest.insert(rest.end(), {parts[i] + sent, parts[i + 1] - sent});
  }
  if (rest.empty() || rest.size() > 2 * kMaxPartsLeft) return false;
  detour.data_size = (rest.size() + kHeaderWords + 1) * process.word_size();
  const Word copy = again.sp() - kScratchSize - detour.data_size;
  address = copy;
  count = rest.size() / 2;
  if (is_message) {
    header[kControl] = header[kControlSize] = 0;  // That has gone with the first byte.
    again.r[1] = copy + rest.size() * process.word_size();
  }
  rest.insert(rest.end(), header.begin(), header.end());
  return process.write_words(copy, rest);
}

void finish_transfer(pid_t tid, const Call& call, Detour detour, bool was_asleep) {
  const auto done = static_cast<Word>(detour.before.result());
  const bool is_flat = call.form == Call::kBytes || call.form == Call::kReceipt;
  if ((is_flat && done >= detour.call.r[2]) || !waits_for_all(tid, call, detour.call, was_asleep)) {
    return;
  }
  const PatchedProcess process(tid);
  if (is_flat) {
    detour.call.r[1] += done;
    detour.call.r[2] -= done;
  } else if (!copy_rest(process, call, done, detour)) {
    return;
  }
  detour.code = prepare_detours(process);
  if (detour.code != 0) detour.start(tid, process);
}

std::optional<Sleep> shown_sleep(pid_t tid, const arch::Tracee& tracee) {
  std::string text = linux::read_proc(tid, "syscall");
  if (text[0] < '0' || text[0] > '9') return std::nullopt;
  std::string_view rest = text;
  const auto next = [&] {
    return tracee.as_word(static_cast<Word>(take_number(rest, rest.starts_with(" 0x") ? 16 : 10)));
  };
  Sleep sleep{call_numbered(next(), tracee)};
  for (Word& argument : sleep.arguments) argument = next();
  sleep.sp = next();
  sleep.pc = next();
  return sleep;
}

bool has_rest_in_kernel(const Call& call, const Registers& now) {
  constexpr Word kFutexCommand = 0x7f;  // FUTEX_WAIT is 0.
  const Word argument = now.r[call.argument];
  return call.form == Call::kSleep ||
         (call.form == Call::kClockSleep && (argument & TIMER_ABSTIME) == 0) ||
         (call.form == Call::kFutex && (argument & kFutexCommand) == 0 && now.r[3] != 0);
}

}  // namespace

// Older 32-bit kernels note the number of a call only while calls are being traced. Their
// /proc/ID/syscall then shows an old number, or 0, even for a thread that is in no call.
bool shows_call_numbers() {
  static const bool shows =
      linux::read_proc(::getpid(), "syscall").starts_with(std::to_string(SYS_read) + " ");
  return shows;
}

std::optional<Sleep> sleep_of(pid_t tid, const PatchedProcess& process) {
  std::optional<Sleep> sleep = shown_sleep(tid, process.tracee());
  if (!sleep || shows_call_numbers()) return sleep;
  sleep->call.reset();
  return process.tracee().ends_with_call(process.word(sleep->pc - 4)) ? sleep : std::nullopt;
}

// The scheduler notes when each thread last ran. Its clocks drift apart, so this goes to that CPU.
int64_t asleep_since(pid_t tid) {
  const int64_t its = last_run(tid);
  const int priority = priority_of(0);
  cpu_set_t cpus;
  if (its == 0 || ::sched_getaffinity(0, sizeof cpus, &cpus) != 0) return 0;
  set_own_priority(std::max(priority, priority_of(tid) + 1));
  const bool has_moved = stay_on_cpu(linux::read_stat(tid).last_cpu);
  clock_ns(CLOCK_THREAD_CPUTIME_ID);  // It brings the note of this thread up to date.
  const int64_t own = last_run(static_cast<pid_t>(::syscall(SYS_gettid)));
  const int64_t now = monotonic_ns();
  ::sched_setaffinity(0, sizeof cpus, &cpus);
  set_own_priority(priority);
  return has_moved && own >= its ? now - (own - its) : 0;
}

bool is_ignored(pid_t tid, int signal) {
  if (signal == 0) return true;
  const uint64_t bit = uint64_t{1} << (signal - 1);
  const bool is_by_default = signal == SIGCHLD || signal == SIGWINCH || signal == SIGURG;
  return (signals_in(tid, "SigIgn") & bit) != 0 ||
         (is_by_default && (signals_in(tid, "SigCgt") & bit) == 0);
}

void hide_stop(pid_t tid, int stop, const std::optional<Sleep>& sleep) {
  Registers now;
  if ((stop != kInterruptStop && signal_of(stop) == 0) || !get_registers(tid, now)) return;
  const Call call = call_in(now);
  const bool has_failed = now.result() == -EINTR;
  const bool may_be_short =
      now.result() > 0 && call.form >= Call::kBytes && call.form <= Call::kMessage;
  if (!call.is(Call::kFragile) || (!has_failed && !may_be_short)) return;
  Registers again = now;
  again.pc() -= now.call_size();
  const bool was_asleep = is_same_call(sleep, now);
  if (!is_at_call(tid, again) || has_handler_due(tid, stop) ||
      (!was_asleep && has_left_handler(tid, now))) {
    return;
  }
  const std::optional<Word> first = first_argument_of(tid, now);
  if (!first) return;
  again.r[0] = *first;
  if (!has_failed) {
    return finish_transfer(tid, call, {.before = now, .call = again, .adds = true}, was_asleep);
  }
  set_registers(tid, again);
  if (!was_asleep || sleep->since == 0 || !call.is_timed()) return;
  if (const PatchedProcess process(tid); may_change_registers(process, now.pc())) {
    shorten_timeout(process, call, monotonic_ns() - sleep->since, again);
    set_registers(tid, again);
  }
}

bool resume_wait(pid_t tid, const std::optional<Sleep>& sleep) {
  Registers now;
  if (!get_registers(tid, now) || !is_at_call(tid, now)) return true;
  const Call call = call_in(now);
  const bool has_signal = has_handler_due(tid, 0);
  Registers after = now;
  after.pc() += now.call_size();
  if (call.is(Call::kEndsForSignal) && has_signal) {
    after.r[0] = static_cast<Word>(-EINTR);
    return set_registers(tid, after);
  }
  if (is_same_call(sleep, after) && has_rest_in_kernel(call, now) &&
      may_change_registers(PatchedProcess(tid), now.pc())) {
    now.number() = now.tracee().number_of(arch::Syscall::RestartSyscall);
    set_registers(tid, now);
  }
  return !has_signal || !is_same_call(sleep, after) || has_own_mask(now);
}

}  // namespace boardtap::agent::patcher
