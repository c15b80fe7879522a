// Run-time addresses of the kernel's symbols.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/result.h"
#include "wire/plan/site.h"

namespace boardtap::agent {

// That of _stext.
Result<uint64_t> kernel_text_address();

// Looks up each of a plan's anchors when it is first asked for.
class AnchorAddresses {
 public:
  explicit AnchorAddresses(std::span<const wire::Anchor> all = {})
      : all_(all), known_(all.size()) {}
  Result<uint64_t> at(uint64_t index);

 private:
  std::span<const wire::Anchor> all_;
  std::vector<uint64_t> known_;  // 0 until then.
};

}  // namespace boardtap::agent
