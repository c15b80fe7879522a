// How returnval() is to read the registers at a function's return.
#pragma once

#include <cstdint>

#include "probes/site.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::probes {

// A number of bits, plus any of these. library/registers.stp has them too.
using ResultForm = int64_t;
inline constexpr ResultForm kUnknownResult = 0;
inline constexpr ResultForm kSignedResult = 0x100;
inline constexpr ResultForm kAddressResult = 0x200;  // Its last 4095 values are negative errors.

// From DWARF or BTF, or failing those from the C library's prototype of that name.
ResultForm result_form(const Site& site, symbols::Kernel& kernel);

}  // namespace boardtap::probes
