// Sees through the return addresses that stubs have replaced.
#pragma once

#include <cstdint>

namespace boardtap::agent::patch {

// The address, with any Thumb bit, that a thunk stands for. Any other address comes back as it is.
// It reads /proc, so ask only about one that is in no file.
uint64_t real_return_address(uint32_t pid, uint64_t thunk);

}  // namespace boardtap::agent::patch
