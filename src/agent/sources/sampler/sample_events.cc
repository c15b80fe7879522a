#include "agent/sources/sampler/sample_events.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "agent/core/liveness.h"
#include "agent/kernel/version.h"
#include "agent/unwind/unwinder.h"
#include "arch/native.h"
#include "base/clock.h"
#include "linux/tracefs.h"

namespace boardtap::agent::sampler {
namespace {

using linux::PerfRing;
using linux::Word;
using Pmu = wire::SamplingBegan::Pmu;
using Source = wire::SamplingPlan::Source;

// The kernel lowers it for good when the PMU's interrupts take long, as those that copy stacks do.
constexpr const char* kRateLimit = "/proc/sys/kernel/perf_event_max_sample_rate";
constexpr int64_t kFirstRestorePause = 250 * kMillisecond;
constexpr int kMaxDoublings = 8;

constexpr const char* kSamples = "samples";
constexpr const char* kSwitches = "context switches";

constexpr uint64_t kFlatBuffer = 256 << 10;
constexpr uint64_t kMaxDefaultBufferSize = 8 << 20;
constexpr uint64_t kShareOfMemory = 12;
constexpr uint64_t kFewestSamples = 8;  // In a buffer, before it is rounded down.

constexpr uint64_t kTrialPeriod = 2'000'000;
constexpr uint64_t kTrialPeriods = 50;
constexpr int64_t kShortestTrial = 5 * kMillisecond;
constexpr int64_t kMaxTrialTime = 2 * kSecond;

// Keeps this CPU busy until its counter interrupts. Gives its cycles a millisecond, or 0.
uint64_t try_counter(int event, PerfRing& ring) {
  const int64_t start = monotonic_ns();
  ::ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
  uint64_t count = 0;
  int64_t spent = 0;
  bool has_interrupted = false;
  while (spent < kShortestTrial ||
         (!has_interrupted && count < kTrialPeriod * kTrialPeriods && spent < kMaxTrialTime)) {
    if (::read(event, &count, sizeof count) != sizeof count) break;
    spent = monotonic_ns() - start;
    has_interrupted = ring.front().time != UINT64_MAX;
  }
  ::ioctl(event, PERF_EVENT_IOC_DISABLE, 0);
  return has_interrupted ? count * kMillisecond / static_cast<uint64_t>(spent) : 0;
}

// Many boards have a PMU that counts, and whose interrupt is not wired up, or not to every CPU.
Pmu try_pmu(uint32_t cpus, uint64_t& cycles_a_millisecond) {
  perf_event_attr attr = linux::timed_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
  attr.sample_period = kTrialPeriod;
  PerfRings rings;
  if (!rings.open(kSamples, attr, cpus, 0)) return errno == EOPNOTSUPP ? Pmu::Silent : Pmu::Absent;
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return Pmu::Absent;
  Pmu pmu = Pmu::Used;
  for (PerfRing& ring : rings) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(ring.cpu(), &one);
    if (pmu != Pmu::Used || ::sched_setaffinity(0, sizeof one, &one) != 0) continue;
    keep_alive();
    const uint64_t rate = try_counter(rings.events().event(ring.cpu()), ring);
    if (::sched_getcpu() != static_cast<int>(ring.cpu())) continue;  // That CPU went off line.
    cycles_a_millisecond = std::max(cycles_a_millisecond, rate);
    if (rate == 0) pmu = Pmu::Silent;
  }
  ::sched_setaffinity(0, sizeof allowed, &allowed);
  return cycles_a_millisecond != 0 ? pmu : Pmu::Silent;
}

std::string rate_limit() {
  const Result<std::string> text = read_file(kRateLimit, 32);
  return text ? *text : "";
}

}  // namespace

SampleEvents::~SampleEvents() {
  turn(false);
  write_rate_limit();
}

// One slow interrupt lowers the limit for good. If they are all slow, the kernel lowers it again at
// the next, and says so in its log.
void SampleEvents::restore_rate_limit(int64_t now) {
  if (now < next_restore_) return;
  next_restore_ = now + (kFirstRestorePause << std::min(restores_++, kMaxDoublings));
  write_rate_limit();
}

uint64_t SampleEvents::interval() const {
  if (pmu_ != Pmu::Used) return period_;
  return plan_.period != 0 ? 0 : kSecond / std::max(plan_.frequency, 1U);
}

void SampleEvents::write_rate_limit() const {
  if (rate_limit_.empty() || rate_limit() == rate_limit_) return;
  (void)write_all(Fd(::open(kRateLimit, O_WRONLY | O_CLOEXEC)).get(), rate_limit_);
}

Status SampleEvents::choose(uint32_t cpus, perf_event_attr& attr) {
  uint64_t cycles_a_millisecond = 0;
  if (plan_.source != Source::Timer) {
    rate_limit_ = rate_limit();
    pmu_ = try_pmu(cpus, cycles_a_millisecond);
  }
  if (plan_.source == Source::Pmu && pmu_ != Pmu::Used) {
    return Error{pmu_ == Pmu::Absent ? "this board has no PMU that its kernel can use"
                                     : "this board's PMU never interrupts, so it cannot sample",
                 "leave out the event, to sample with the timer"};
  }
  const bool uses_pmu = pmu_ == Pmu::Used;
  attr = uses_pmu ? linux::timed_event(plan_.type, plan_.config)
                  : linux::timed_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  period_ = plan_.period;
  // The kernel's own search for a period starts over whenever a CPU has idled, with a flood.
  if (period_ == 0 && (!uses_pmu || (plan_.type == 0 && plan_.config == 0))) {
    period_ = (uses_pmu ? 1000 * cycles_a_millisecond : kSecond) / std::max(plan_.frequency, 1U);
  }
  attr.freq = period_ == 0 ? 1 : 0;
  attr.sample_period = period_ == 0 ? plan_.frequency : period_;
  return ok();
}

Status SampleEvents::open(const wire::Facts& facts, uint32_t target, uint32_t buffer_size) {
  uint64_t size = buffer_size;
  if (size * facts.cpus > facts.memory / 2) {
    return Error{"-s would take over half of the board's memory",
                 "ask for at most " + std::to_string(facts.memory / 2 / facts.cpus >> 10) + "K"};
  }
  if (size == 0 && plan_.stack_size != 0) {
    size = std::min(facts.memory / kShareOfMemory / facts.cpus, kMaxDefaultBufferSize);
  }
  size =
      std::bit_floor(std::max(size == 0 ? kFlatBuffer : size, kFewestSamples * plan_.stack_size));

  perf_event_attr attr{};
  BOARDTAP_TRY(choose(facts.cpus, attr));
  attr.exclude_idle = target != 0 && pmu_ != Pmu::Used ? 1 : 0;  // A PMU cannot.
  if (has_weights()) attr.sample_type |= PERF_SAMPLE_PERIOD;
  if (plan_.stack_size == 0) {
    attr.sample_regs_intr = uint64_t{1} << arch::kNative.registers.pc;
  } else {
    attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    attr.exclude_callchain_user = 1;
    unwind::UserStack::ask_for(attr, plan_.stack_size);
    // A function that has made no frame record yet has its caller only in the link register.
    attr.sample_regs_intr =
        arch::kNative.kernel.has_frame_records ? uint64_t{1} << arch::kNative.registers.lr : 0;
  }
  if (attr.sample_regs_intr != 0) attr.sample_type |= PERF_SAMPLE_REGS_INTR;
  const Status opened = rings_.open(kSamples, attr, facts.cpus, static_cast<size_t>(size));
  if (!opened && pmu_ == Pmu::Used && (errno == ENOENT || errno == EOPNOTSUPP)) {
    return Error{"this board's PMU does not count that event"};
  }
  if (!opened && attr.freq != 0 && errno == EINVAL) {
    return Error{"the kernel refuses that event at that rate",
                 "the rate may be above the board's kernel.perf_event_max_sample_rate"};
  }
  BOARDTAP_TRY(opened);
  if (!plan_.off_cpu) return ok();
  // From Linux 4.17 on, the record of a switch says whether the thread was preempted.
  if (parse_release(facts.release) < linux_version(4, 17)) BOARDTAP_TRY(open_preemptions(target));
  return open_switches(attr, target);
}

// Unlike a timer, these can belong to the target's threads and miss nothing, which spares the rest
// of the board.
Status SampleEvents::open_switches(perf_event_attr attr, uint32_t target) {
  attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
  attr.sample_period = kSwitchWeight;
  attr.context_switch = 1;
  attr.exclude_idle = 1;
  return rings_.share(kSwitches, attr, target, switches_);
}

// The tracepoint fires just before the switch. Every state of waiting is in the low byte of
// prev_state, and the mark of preemption, whose bit differs between kernels, is above it.
Status SampleEvents::open_preemptions(uint32_t target) {
  const std::optional<linux::Tracefs> tracefs = linux::Tracefs::open();
  const Result<uint64_t> id = tracefs ? tracefs->event_id("sched/sched_switch") : Error{};
  if (!id) {
    return Error{"--off-cpu cannot tell a blocked thread from a preempted one on this kernel",
                 "it needs Linux 4.17, or tracepoints (CONFIG_FTRACE and CONFIG_EVENT_TRACING)"};
  }
  perf_event_attr attr = linux::timed_event(PERF_TYPE_TRACEPOINT, *id);
  attr.sample_period = 1;
  return rings_.share(kSwitches, attr, target, switches_, "!(prev_state & 255)");
}

void SampleEvents::turn(bool on) {
  rings_.events().turn(on);
  for (CpuEvents& events : switches_) events.turn(on);
}

}  // namespace boardtap::agent::sampler
