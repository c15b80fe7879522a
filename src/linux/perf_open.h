// Opens perf events.
#pragma once

#include <linux/perf_event.h>

#include <cstdint>

#include "base/file.h"

namespace boardtap::linux {

inline constexpr int kEveryThread = -1;
inline constexpr int kEveryCpu = -1;

// Each of these leaves errno set when it fails. Kernels before 3.14 refuse the default `flags`.
Fd open_perf_event(perf_event_attr attr, int tid, int cpu,
                   unsigned long flags = PERF_FLAG_FD_CLOEXEC);
// For an event that only has to exist: on any CPU that is on line.
Fd open_perf_event(const perf_event_attr& attr);

// Switched off. Every record will have its thread and its time, on CLOCK_MONOTONIC.
perf_event_attr timed_event(uint32_t type, uint64_t config);

}  // namespace boardtap::linux
