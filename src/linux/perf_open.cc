#include "linux/perf_open.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

namespace boardtap::linux {

Fd open_perf_event(perf_event_attr attr, int tid, int cpu, unsigned long flags) {
  attr.size = sizeof attr;
  return Fd(static_cast<int>(::syscall(SYS_perf_event_open, &attr, tid, cpu, -1, flags)));
}

Fd open_perf_event(const perf_event_attr& attr) {
  constexpr int kTries = 8;  // The agent's CPU may be going off line.
  Fd event;
  for (int tries = 0; tries < kTries; tries++) {
    event = open_perf_event(attr, kEveryThread, std::max(::sched_getcpu(), 0));
    if (event || errno != ENODEV) break;
  }
  return event;
}

perf_event_attr timed_event(uint32_t type, uint64_t config) {
  perf_event_attr attr{};
  attr.type = type;
  attr.config = config;
  attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attr.sample_id_all = 1;
  attr.disabled = 1;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  return attr;
}

}  // namespace boardtap::linux
