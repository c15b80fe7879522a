// The part of a plan that goes into the kernel: probes, BPF programs and maps.
#pragma once

#include <tuple>

namespace boardtap::wire {

struct KernelPlan {
  bool empty() const { return true; }
  static auto fields(auto& /*s*/) { return std::tie(); }
};

}  // namespace boardtap::wire
