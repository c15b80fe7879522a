// Which reads of a uprobe failed, on a kernel that stores 0 for those.
//
// A read of missing memory is a page fault that the kernel cannot mend, and a kprobe on the
// function that gives up records its address. A uprobe's first argument always faults, which shows
// where the faults of a hit begin, and that this kernel's faults are seen at all.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace boardtap::agent::ftrace {

// See arch::KernelTraits::fault_address.
inline constexpr const char* kFaultFunction = "__do_kernel_fault";
inline constexpr uint64_t kOpeningFault = 0x7b8;

// The reads of one hit.
class FailedReads {
 public:
  void add(uint64_t address);
  // Whether a read of the byte at `address` failed.
  bool has(uint64_t address) const;

 private:
  std::vector<uint64_t> pages_;
};

class Faults {
 public:
  void add(uint32_t thread, uint64_t address);
  // For the hit that the thread has just recorded. None if its opening fault was not seen.
  std::optional<FailedReads> take(uint32_t thread);
  // Where records were lost.
  void forget() { of_thread_.clear(); }

 private:
  std::map<uint32_t, FailedReads> of_thread_;
};

}  // namespace boardtap::agent::ftrace
