// Sees through the return addresses that return probes in 32-bit code have replaced.
#pragma once

#include <cstdint>

namespace boardtap::agent::patch {

// The address, with its Thumb bit, that a thunk stands for. Any other address comes back as it is.
// It reads /proc, so ask only about one that is in no file.
uint32_t real_return_address(uint32_t pid, uint32_t address);

}  // namespace boardtap::agent::patch
