#include "agent/sources/ftrace/profile_clock.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <string>

#include "agent/kernel/own_processes.h"
#include "wire/protocol/remedies.h"

namespace boardtap::agent::ftrace {
namespace {

using wire::Fetch;

// Where a record's parts are, after its header.
constexpr size_t kRegistersAt = 24;
constexpr size_t kLostCountAt = 8;
// Room for a sample with every register, and the notice of a loss before it.
constexpr size_t kMaxRecordLength = 384;

constexpr int64_t kUserMode = 0;
constexpr int64_t kKernelMode = 3;
constexpr uint64_t kShortPeriodNs = 1'000'000;
constexpr int kMaxWaits = 5000;

// perf has the words of pt_regs up to the program counter. The next is the status register.
int64_t program_counter(const Probe& probe) { return probe.layout.cpu->registers.pc; }

uint64_t register_mask(const Probe& probe) {
  const int64_t last = program_counter(probe);
  uint64_t mask = uint64_t{1} << last;
  for (const Fetch& fetch : probe.plan->fetches) {
    if (fetch.kind == Fetch::Kind::Register && fetch.offset >= 0 && fetch.offset < last) {
      mask |= uint64_t{1} << fetch.offset;
    }
  }
  return mask;
}

}  // namespace

Value Sample::context(wire::Intrinsic which) {
  switch (which) {
    case wire::Intrinsic::Pid:
      gave_gone_thread |= pid == kGone;
      return {pid};
    case wire::Intrinsic::Tid:
      gave_gone_thread |= tid == kGone;
      return {tid};
    case wire::Intrinsic::Execname:
      gave_gone_thread |= tid == kGone;
      return {0, std::string(name)};
    case wire::Intrinsic::Cpu:
      return {cpu};
    case wire::Intrinsic::Now:
      return {static_cast<int64_t>(time)};
    default:
      return {};
  }
}

bool Sample::captured(uint32_t slot, int64_t /*key*/, Value& value, HandlerError& error) {
  const auto& slots = probe->plan->slots;
  if (slot >= slots.size() || slots[slot].kind != wire::CaptureSlot::Kind::Value) {
    error.message = "the plan has no such captured value";
    return false;
  }
  value = {values[slots[slot].fetches.front()]};
  return true;
}

SampleStream::SampleStream(const Probe& probe, const CpuEvents& clocks, linux::PerfRing& ring)
    : clocks_(clocks), ring_(ring) {
  front_.probe = &probe;
  front_.cpu = ring.cpu();
}

void SampleStream::decode(uint16_t flags, std::string_view body) {
  const Probe& probe = *front_.probe;
  linux::PerfFields fields(body);
  front_.pid = fields.next<int32_t>();
  front_.tid = fields.next<int32_t>();
  front_.time = fields.next();
  front_.name = {};
  front_.gave_gone_thread = false;
  front_.values.clear();
  const uint64_t mask = register_mask(probe);
  const uint64_t word = arch::word_mask(probe.layout.cpu->word_size);
  for (const Fetch& fetch : probe.plan->fetches) {
    uint64_t value = 0;
    if (fetch.kind != Fetch::Kind::Register) {
      value = probe.layout.places[front_.values.size()].address;
    } else if (fetch.offset >= 0 && fetch.offset <= program_counter(probe)) {
      const size_t before = std::popcount(mask & ((uint64_t{1} << fetch.offset) - 1));
      value = linux::number_at(body, kRegistersAt + 8 * before, 8);
    } else {
      // The library reads only the mode from the status register.
      const bool is_user = (flags & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
      value = is_user ? kUserMode : kKernelMode;
    }
    front_.values.push_back(static_cast<int64_t>(value & word));
  }
}

Status SampleStream::advance() {
  has_front_ = false;
  while (!has_front_ && ring_.mark()) {
    const linux::RawPerfRecord record = ring_.next();
    const size_t size = sizeof(perf_event_header) + record.body.size();
    if (ring_.was_malformed() || size > kMaxRecordLength)
      return Error{"a sample from the kernel is malformed"};
    if (record.type == PERF_RECORD_LOST) lost_ += linux::number_at(record.body, kLostCountAt, 8);
    was_throttled_ |= record.type == PERF_RECORD_THROTTLE;
    has_front_ = record.type == PERF_RECORD_SAMPLE;
    if (has_front_) decode(record.flags, record.body);
    ring_.release();
    // The kernel may have found it full at any moment before that.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    was_full_ |= ring_.is_full(size + kMaxRecordLength);
  }
  return ok();
}

// The kernel tells of a loss only with the next sample that fits, so this may have to take one.
Result<uint64_t> SampleStream::count_lost() {
  if (!has_front_) BOARDTAP_TRY(advance());
  if (has_front_ || !was_full_) return lost_;
  uint64_t period = kShortPeriodNs;
  const int clock = clocks_.event(front_.cpu);
  ::ioctl(clock, PERF_EVENT_IOC_PERIOD, &period);
  ::ioctl(clock, PERF_EVENT_IOC_ENABLE, 0);
  for (int waits = 0; clock >= 0 && !has_front_ && waits < kMaxWaits; waits++) {
    ::usleep(kShortPeriodNs / 1000);
    BOARDTAP_TRY(advance());
  }
  ::ioctl(clock, PERF_EVENT_IOC_DISABLE, 0);
  if (has_front_) return lost_;
  return Error{"the samples of CPU " + std::to_string(front_.cpu) +
               " filled their buffer, and the kernel does not say how many were lost"};
}

Status ProfileClock::attach(const Probe& probe, uint32_t cpus, uint64_t buffer_size) {
  const std::string& point = probe.site->point;
  if (in_container()) {
    return Error{"the shell on the board is in a container, which hides the threads that " + point +
                     " interrupts",
                 "reach the board outside the container, or start it with --pid=host"};
  }
  size_ = std::bit_ceil(std::clamp<uint64_t>(buffer_size, ::getpagesize(), 1 << 30));
  perf_event_attr attr = linux::timed_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
  attr.sample_period = probe.site->as<wire::Profile>()->period_ns;
  attr.sample_type |= PERF_SAMPLE_REGS_INTR;
  attr.sample_regs_intr = register_mask(probe);
  attr.wakeup_watermark = static_cast<uint32_t>(size_ / 8);
  PerfRings& clocks = clocks_.emplace_back();
  const Status opened = clocks.open("hits of timer.profile", attr, cpus, size_);
  if (!opened && errno == ENOSYS) {
    return Error{point + " needs the kernel's perf events",
                 wire::advice(wire::remedy::kPerf) + "; timer.ms() works everywhere"};
  }
  BOARDTAP_TRY(opened);
  for (linux::PerfRing& ring : clocks) streams_.emplace_back(probe, clocks.events(), ring);
  return ok();
}

void ProfileClock::record(bool on) {
  for (PerfRings& clocks : clocks_) clocks.events().turn(on);
}

Status ProfileClock::refill() {
  for (SampleStream& stream : streams_) {
    if (stream.front() == nullptr) BOARDTAP_TRY(stream.advance());
  }
  return ok();
}

SampleStream* ProfileClock::oldest() {
  SampleStream* found = nullptr;
  for (SampleStream& stream : streams_) {
    const Sample* sample = stream.front();
    if (sample != nullptr && (found == nullptr || sample->time < found->front()->time)) {
      found = &stream;
    }
  }
  return found;
}

Status ProfileClock::report_losses(Run& run) {
  if (std::ranges::any_of(streams_, &SampleStream::was_throttled)) {
    run.warn("the kernel paused timer.profile at times, to keep under perf_event_max_sample_rate");
  }
  uint64_t lost = 0;
  for (SampleStream& stream : streams_) {
    const Result<uint64_t> count = stream.count_lost();
    BOARDTAP_TRY(count);
    lost += *count;
  }
  if (lost > 0) {
    run.lost("lost " + counted(lost, "hit") +
                 " of timer.profile: they came faster than the agent could read them",
             "each CPU's buffer has " + std::to_string(size_ >> 10) +
                 " KB; raise it with -s MB, or lower the rate with timer.profile.freq.hz(N)");
  }
  return ok();
}

}  // namespace boardtap::agent::ftrace
