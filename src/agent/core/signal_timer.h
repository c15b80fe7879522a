// A timer that sends this process a signal, even while it is stopped or stuck.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

namespace boardtap::agent {

// The C library's functions would link in all of its threads. It lasts as long as the process.
class SignalTimer {
 public:
  explicit SignalTimer(int signal) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = signal;
    ::syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &number_);
  }

  bool exists() const { return number_ >= 0; }
  // 0 turns it off.
  void set(int seconds) const {
    const long interval_and_first[4] = {0, 0, seconds, 0};
    ::syscall(SYS_timer_settime, number_, 0, interval_and_first, nullptr);
  }

 private:
  int number_ = -1;
};

}  // namespace boardtap::agent
