#include "agent/kernel/hotplug.h"

#include <sys/inotify.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "agent/core/run.h"
#include "agent/kernel/cpu_events.h"

namespace boardtap::agent {
namespace {

// A write to a CPU's file wakes the agent. Only a look finds what the kernel does by itself, in a
// suspend or a vendor's governor, and a look interrupts every CPU.
constexpr int64_t kSlowPeriod = kSecond;
constexpr int64_t kQuickPeriod = 50 * kMillisecond;

Fd open_clock(uint32_t cpu) {
  return linux::open_perf_event({.type = PERF_TYPE_SOFTWARE,
                                 .config = PERF_COUNT_SW_DUMMY,
                                 .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED},
                                linux::kEveryThread, static_cast<int>(cpu));
}

// Scripts count read() and vfs_read, and seldom this.
bool read_quietly(const Fd& file, void* into, size_t size) {
  const iovec part{into, size};
  return ::readv(file.get(), &part, 1) > 0;
}

uint64_t time_enabled(const Fd& event) {
  uint64_t values[2] = {};
  read_quietly(event, values, sizeof values);
  return values[1];
}

// perf's times come from the scheduler's clock, which can be coarse. So do a thread's.
bool is_running(const Fd& clock) {
  const uint64_t before = time_enabled(clock);
  for (const int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
       clock_ns(CLOCK_THREAD_CPUTIME_ID) == start && start != 0;) {
  }
  return time_enabled(clock) != before;
}

}  // namespace

void Hotplug::follow(CpuEvents& events) {
  if (current_ == nullptr) return;
  if (current_->cpus_.empty()) current_->start(events.cpus());
  current_->followed_.push_back(&events);
}

void Hotplug::forget(CpuEvents& events) {
  if (current_ != nullptr) std::erase(current_->followed_, &events);
}

void Hotplug::start(uint32_t cpus) {
  cpus_ = std::vector<Cpu>(cpus);
  if (cpus == 1) return;
  const std::string folder = "/sys/devices/system/cpu/";
  bool can_change = ::access(folder.c_str(), F_OK) != 0;
  alarm_.reset(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  for (uint32_t cpu = 0; cpu < cpus; cpu++) {
    const std::string file = folder + "cpu" + std::to_string(cpu) + "/online";
    can_change |= ::access(file.c_str(), F_OK) == 0;
    ::inotify_add_watch(alarm_.get(), file.c_str(), IN_MODIFY);
  }
  if (!can_change) return alarm_.reset();
  const int64_t now = monotonic_ns();
  for (uint32_t cpu = 0; cpu < cpus; cpu++) cpus_[cpu] = {open_clock(cpu), now, now};
  due_ = now + kQuickPeriod;
}

void Hotplug::check() {
  char notices[1024];
  const bool is_announced = read_quietly(alarm_, notices, sizeof notices);
  bool any_is_off = false;
  for (uint32_t number = 0; number < cpus_.size(); number++) {
    Cpu& cpu = cpus_[number];
    const int64_t now = monotonic_ns();
    if (!cpu.clock || !is_running(cpu.clock)) {
      const bool was_on = static_cast<bool>(cpu.clock);
      has_unannounced_ |= (revive(number) || was_on) && !is_announced;
      any_is_off |= !cpu.clock;
    }
    cpu.covered_until = std::max(cpu.covered_until, now);
  }
  due_ = monotonic_ns() + (any_is_off || has_unannounced_ ? kQuickPeriod : kSlowPeriod);
}

// The clock comes first: if the CPU goes again among the others, the next look finds that out.
bool Hotplug::revive(uint32_t number) {
  Cpu& cpu = cpus_[number];
  if (cpu.clock) {
    const auto lived = static_cast<int64_t>(time_enabled(cpu.clock));
    cpu.covered_until = std::max(cpu.covered_until, cpu.opened_at + lived);
  }
  cpu.opened_at = monotonic_ns();
  cpu.clock = open_clock(number);
  if (!cpu.clock) {
    if (errno != ENODEV) {
      failure_ = system_error("cannot open a perf event");
      return false;
    }
    for (CpuEvents* events : followed_) events->slots_[number].event.reset();
    return false;
  }
  for (CpuEvents* events : followed_) {
    if (const Status opened = events->reopen(number); !opened) failure_ = opened.error();
    // A BPF program knows when it has no buffer, and keeps or counts its record.
    const bool is_for_bpf = events->attr_.type == PERF_TYPE_SOFTWARE &&
                            events->attr_.config == PERF_COUNT_SW_BPF_OUTPUT;
    if (is_for_bpf || missed_.find(events->what_) != std::string::npos) continue;
    if (const size_t at = missed_.find(" and "); at != std::string::npos)
      missed_.replace(at, 5, ", ");
    missed_.append(missed_.empty() ? "" : " and ").append(events->what_);
  }
  const int64_t now = monotonic_ns();
  gap_ += std::max<int64_t>(now - std::exchange(cpu.covered_until, now), 0);
  returns_++;
  return true;
}

void Hotplug::finish(Run& run) {
  if (due_ == kNever || followed_.empty()) return stop();
  check();
  stop();
  if (failure_) run.lost("cannot follow a CPU as it comes on line: " + failure_->message, "");
  if (!missed_.empty()) run.missed(gaps());
}

std::string Hotplug::gaps() const {
  if (missed_.empty()) return "";
  return "a CPU came on line " + (returns_ == 1 ? "once" : std::to_string(returns_) + " times") +
         ", and for up to " + std::to_string(gap_ / kMillisecond + 1) + " ms in all its " +
         missed_ + " were not recorded";
}

}  // namespace boardtap::agent
