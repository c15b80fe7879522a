#include "agent/core/crash.h"

#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <string_view>

#ifndef BOARDTAP_AGENT_NAME
#define BOARDTAP_AGENT_NAME "host"
#endif

#include "arch/native.h"
#include "wire/protocol/frames.h"

namespace boardtap::agent {
namespace {

pid_t agent_pid = 0;
char spare_stack[32 << 10];  // The fault may be that the usual one is full.

// It uses no heap, which may be what is damaged.
class Line {
 public:
  void add(std::string_view words) { size_ += words.copy(text_ + size_, words.size()); }
  void add(std::string_view words, uintptr_t number, unsigned base) {
    add(words);
    add_digits(number, base);
  }
  void write() {
    text_[size_++] = '\n';
    [[maybe_unused]] const ssize_t put = ::write(STDERR_FILENO, text_, size_);
  }

 private:
  void add_digits(uintptr_t number, unsigned base) {
    if (number >= base) add_digits(number / base, base);
    text_[size_++] = "0123456789abcdef"[number % base];
  }

  char text_[192];
  size_t size_ = 0;
};

void on_crash(int number, siginfo_t* info, void* context) {
  // A forked helper has this handler too, and the agent reports the end of those.
  if (::getpid() == agent_pid) {
    const arch::CrashPlace place =
        arch::crash_place(static_cast<ucontext_t*>(context)->uc_mcontext);
    Line line;
    line.add("\n");
    line.add(wire::kCrashSignal, static_cast<uintptr_t>(number), 10);
    for (const std::string_view words : {wire::kCrashAgent, {BOARDTAP_AGENT_NAME}}) line.add(words);
    line.add(wire::kCrashPc, place.pc, 16);
    if (place.lr != 0) line.add(wire::kCrashLr, place.lr, 16);
    if (info->si_code > 0)
      line.add(wire::kCrashAddress, reinterpret_cast<uintptr_t>(info->si_addr), 16);
    line.write();
  }
  ::raise(number);
}

}  // namespace

void report_crashes() {
  agent_pid = ::getpid();
  const stack_t stack{.ss_sp = spare_stack, .ss_size = sizeof spare_stack};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS}) {
    ::sigaction(number, &action, nullptr);
  }
}

}  // namespace boardtap::agent
