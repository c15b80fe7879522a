// The code of a stub in an AArch64 file.
#pragma once

#include <vector>

#include "arch/stub/assembler.h"
#include "arch/stub/wide_patches.h"
#include "wire/plan/user_plan.h"

namespace boardtap::arch::stub {

// Writes all that follows the header, up to the table of patches, which it gives. Only a guard has
// no use for `trigger`.
std::vector<wire::StubPatch> write_wide_stub(const CodeFile& file,
                                             const std::vector<Patch>& patches,
                                             const WideTrigger& trigger, wire::StubHeader& header,
                                             Assembler& code);

}  // namespace boardtap::arch::stub
