// Draws a histogram as SystemTap's bar chart.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "wire/plan/globals.h"

namespace boardtap::agent {

// Of a run of empty rows, `elision` are kept at each end. A negative number keeps them all.
std::string draw_histogram(const wire::Histogram& histogram, std::span<const int64_t> buckets,
                           int32_t elision);

}  // namespace boardtap::agent
