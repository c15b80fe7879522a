#include "agent/host/feature_probes.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "agent/kernel/own_processes.h"
#include "agent/kernel/symbols.h"
#include "base/clock.h"
#include "base/file.h"
#include "linux/perf_open.h"
#include "linux/perf_ring.h"

namespace boardtap::agent {
namespace {

constexpr uint64_t kPeriod = 1000000;  // Nanoseconds or cycles.
constexpr int64_t kMaxSpinTime = 200 * kMillisecond;

std::string read_lockdown() {
  constexpr const char* kMountPoint = "/sys/kernel/security";
  const auto read = [] { return read_file("/sys/kernel/security/lockdown", 256); };
  Result<std::string> text = read();
  if (!text && ::mount("securityfs", kMountPoint, "securityfs", 0, nullptr) == 0) {
    text = read();
    ::umount2(kMountPoint, MNT_DETACH);
  }
  return text ? *text : "";
}

struct Sampled {
  bool counts = false;
  bool interrupts = false;
};

// Many a PMU counts, but has its interrupt wired or described wrongly.
Sampled try_sampling(uint32_t type, uint64_t event) {
  perf_event_attr attr{.type = type, .config = event};
  attr.sample_period = kPeriod;
  attr.sample_type = PERF_SAMPLE_IP;
  const auto open = [&] { return linux::open_perf_event(attr, 0, linux::kEveryCpu, 0); };
  const Fd counter = open();
  if (!counter) {
    attr.sample_period = 0;
    return {.counts = static_cast<bool>(open())};
  }
  const size_t size = 2 * static_cast<size_t>(::getpagesize());
  void* ring = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, counter.get(), 0);
  if (ring == MAP_FAILED) return {};
  const linux::PerfRing samples(static_cast<perf_event_mmap_page*>(ring), size / 2);
  const int64_t limit = clock_ns(CLOCK_THREAD_CPUTIME_ID) + kMaxSpinTime;
  while (samples.empty() && clock_ns(CLOCK_THREAD_CPUTIME_ID) < limit) {
  }
  uint64_t count = 0;
  const Sampled found{::read(counter.get(), &count, sizeof count) > 0 && count > 0,
                      !samples.empty()};
  ::munmap(ring, size);
  return found;
}

std::vector<uint64_t> pmu_events() {
  std::vector<uint64_t> found;
  const auto attempt = [&](uint32_t type, uint64_t config) {
    perf_event_attr attr{.type = type, .config = config};
    if (linux::open_perf_event(attr, 0, linux::kEveryCpu, 0)) {
      found.push_back(wire::pmu_key(type, config));
    }
  };
  for (uint32_t event = 0; event < PERF_COUNT_HW_MAX; event++) attempt(PERF_TYPE_HARDWARE, event);
  for (uint32_t cache = 0; cache < PERF_COUNT_HW_CACHE_MAX; cache++) {
    // Loads and stores, and the misses of each.
    for (const uint32_t access : {0, 1 << 8, 1 << 16, 1 << 16 | 1 << 8}) {
      attempt(PERF_TYPE_HW_CACHE, cache | access);
    }
  }
  return found;
}

}  // namespace

wire::FeatureProbes run_feature_probes(bool tries_perf) {
  wire::FeatureProbes found{.lockdown = read_lockdown(),
                            .is_in_container = in_container(),
                            .has_kallsyms = ::access("/proc/kallsyms", R_OK) == 0,
                            .shows_addresses = static_cast<bool>(kernel_text_address()),
                            .has_btf = ::access("/sys/kernel/btf/vmlinux", R_OK) == 0};
  if (!tries_perf) return found;
  found.samples_clock = try_sampling(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK).interrupts;
  const Sampled cycles = try_sampling(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
  found.counts_cycles = cycles.counts;
  found.samples_cycles = cycles.interrupts;
  if (cycles.interrupts) found.pmu_events = pmu_events();
  return found;
}

}  // namespace boardtap::agent
