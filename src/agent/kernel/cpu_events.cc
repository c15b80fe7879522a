#include "agent/kernel/cpu_events.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>

#include "agent/kernel/bpf.h"
#include "agent/kernel/hotplug.h"
#include "base/clock.h"
#include "linux/proc.h"

namespace boardtap::agent {

CpuEvents::~CpuEvents() {
  Hotplug::forget(*this);
  for (const Slot& slot : slots_) {
    if (slot.ring != nullptr) ::munmap(slot.ring, mapped_size_);
  }
}

Error CpuEvents::cannot_open() const {
  if (errno == ENOSYS) return {"this kernel was built without CONFIG_PERF_EVENTS"};
  return system_error(std::string("cannot open a perf event for ") + what_);
}

Status CpuEvents::open(const char* what, const perf_event_attr& attr, uint32_t cpus,
                       size_t ring_size, int tid) {
  what_ = what;
  attr_ = attr;
  if (ring_size != 0) mapped_size_ = static_cast<size_t>(::sysconf(_SC_PAGESIZE)) + ring_size;
  slots_ = std::vector<Slot>(cpus);
  // A thread's events are its own, and no CPU takes them with it.
  if (tid == linux::kEveryThread) Hotplug::follow(*this);
  bool has_any = false;
  for (uint32_t cpu = 0; cpu < cpus; cpu++) {
    slots_[cpu].event = linux::open_perf_event(attr, tid, static_cast<int>(cpu));
    if (!slots_[cpu].event && errno != ENODEV) return cannot_open();
    has_any |= static_cast<bool>(slots_[cpu].event);
  }
  if (!has_any) return cannot_open();
  for (uint32_t cpu = 0; cpu < cpus && ring_size != 0; cpu++) BOARDTAP_TRY(make_ring(cpu));
  return ok();
}

Status CpuEvents::make_ring(uint32_t cpu) {
  Slot& slot = slots_[cpu];
  if (slot.event) {
    slot.ring_owner.reset(::fcntl(slot.event.get(), F_DUPFD_CLOEXEC, 0));
  } else {
    // An event of the agent's own can name a CPU that is off line. It records nothing.
    perf_event_attr idle = attr_;
    idle.type = PERF_TYPE_SOFTWARE;
    idle.config = PERF_COUNT_SW_DUMMY;
    idle.disabled = 1;
    slot.ring_owner = linux::open_perf_event(idle, 0, static_cast<int>(cpu));
    if (!slot.ring_owner) return ok();  // It is an error only if that CPU comes on line.
  }
  // Faults on a stack's pages would cost more than to unwind it, and disturb what is sampled.
  const int flags = MAP_SHARED | (attr_.sample_stack_user != 0 ? MAP_POPULATE : 0);
  void* memory =
      ::mmap(nullptr, mapped_size_, PROT_READ | PROT_WRITE, flags, slot.ring_owner.get(), 0);
  if (memory == MAP_FAILED) {
    return Error{system_error(std::string("cannot make a buffer for ") + what_).message,
                 "ask for a smaller one with -s"};
  }
  slot.ring = static_cast<perf_event_mmap_page*>(memory);
  return ok();
}

Status CpuEvents::set_up_each(SetUp set_up) {
  set_up_ = std::move(set_up);
  for (uint32_t cpu = 0; cpu < cpus(); cpu++) {
    if (event(cpu) >= 0) BOARDTAP_TRY(set_up_(event(cpu), cpu));
  }
  return ok();
}

Status CpuEvents::enter_in(const Map& map, uint32_t first) {
  return set_up_each(
      [&map, first](int event, uint32_t cpu) { return map.set_descriptor(first + cpu, event); });
}

void CpuEvents::turn(bool on) {
  attr_.disabled = on ? 0 : 1;
  for (const Slot& slot : slots_) {
    if (slot.event)
      ::ioctl(slot.event.get(), on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
  }
}

Status CpuEvents::reopen(uint32_t cpu) {
  perf_event_attr attr = attr_;
  attr.disabled = 1;
  Fd event = linux::open_perf_event(attr, linux::kEveryThread, static_cast<int>(cpu));
  if (!event && errno == ENODEV) return ok();  // It has gone again.
  if (!event ||
      (mapped_size_ != 0 && (ring(cpu) == nullptr || ::ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT,
                                                             ring_descriptor(cpu)) != 0))) {
    return cannot_open();
  }
  // The event that it replaces may be alive, if it was opened since the CPU came back.
  ::ioctl(slots_[cpu].event.get(), PERF_EVENT_IOC_DISABLE, 0);
  if (set_up_) BOARDTAP_TRY(set_up_(event.get(), cpu));
  if (attr_.disabled == 0) ::ioctl(event.get(), PERF_EVENT_IOC_ENABLE, 0);
  slots_[cpu].event = std::move(event);
  reopened_at_ = static_cast<uint64_t>(monotonic_ns());
  return ok();
}

Status PerfRings::open(const char* what, perf_event_attr attr, uint32_t cpus, size_t size) {
  size = std::max(size, static_cast<size_t>(::getpagesize()));
  attr.watermark = 1;
  if (attr.wakeup_watermark == 0) attr.wakeup_watermark = static_cast<uint32_t>(size / 4);
  BOARDTAP_TRY(events_.open(what, attr, cpus, size));
  for (uint32_t cpu = 0; cpu < cpus; cpu++) {
    if (events_.ring(cpu) != nullptr)
      emplace_back(events_.ring(cpu), size, events_.ring_descriptor(cpu), cpu);
  }
  return ok();
}

Status PerfRings::share(const char* what, perf_event_attr attr, uint32_t target,
                        std::list<CpuEvents>& kept, const std::string& filter,
                        bool needs_filter) const {
  attr.inherit = target != 0 ? 1 : 0;
  const std::vector<uint32_t> threads =
      target != 0 ? linux::thread_ids(target) : std::vector<uint32_t>{UINT32_MAX};
  const CpuEvents::SetUp join = [=, this](int event, uint32_t cpu) -> Status {
    if (!filter.empty() && ::ioctl(event, PERF_EVENT_IOC_SET_FILTER, filter.c_str()) != 0 &&
        needs_filter) {
      return system_error(std::string("cannot filter ") + what);
    }
    if (::ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, events_.ring_descriptor(cpu)) == 0) return ok();
    return system_error(std::string("cannot have perf record ") + what);
  };
  for (const uint32_t tid : threads) {
    CpuEvents& events = kept.emplace_back();
    const Status opened = events.open(what, attr, events_.cpus(), 0, static_cast<int>(tid));
    if (!opened && errno == ESRCH) continue;
    BOARDTAP_TRY(opened);
    BOARDTAP_TRY(events.set_up_each(join));
  }
  return ok();
}

}  // namespace boardtap::agent
