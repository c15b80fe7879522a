#include "agent/sources/ftrace/faults.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "agent/sources/ftrace/layout.h"
#include "arch/native.h"

namespace boardtap::agent::ftrace {
namespace {

uint64_t untagged(uint64_t address) { return address & arch::kNative.kernel.untagged_bits; }

}  // namespace

void FailedReads::add(uint64_t address) {
  if (!has(address) && pages_.size() < wire::kMaxFetchArguments) {
    pages_.push_back(untagged(address) / kSmallestPage);
  }
}

bool FailedReads::has(uint64_t address) const {
  // The kernel does not try an address beyond those of processes, whose stacks are at the top.
  const uint64_t top = std::bit_ceil(uint64_t{reinterpret_cast<uintptr_t>(&address)});
  address = untagged(address);
  return address < kSmallestPage || address >= top ||
         std::ranges::count(pages_, address / kSmallestPage) > 0;
}

void Faults::add(uint32_t thread, uint64_t address) {
  if (address == kOpeningFault) {
    of_thread_[thread] = {};
  } else if (const auto found = of_thread_.find(thread); found != of_thread_.end()) {
    found->second.add(address);
  }
}

std::optional<FailedReads> Faults::take(uint32_t thread) {
  auto entry = of_thread_.extract(thread);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

}  // namespace boardtap::agent::ftrace
