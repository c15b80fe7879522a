// Run-time addresses of the kernel's symbols.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

namespace boardtap::agent {

// `anchor` is as in wire::Kprobe, or "MODULE/SECTION".
Result<uint64_t> anchor_address(const std::string& anchor);
// That of _stext.
Result<uint64_t> kernel_text_address();

}  // namespace boardtap::agent
