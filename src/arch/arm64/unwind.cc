// Unwinding AArch64 programs. Their exceptions use .eh_frame, which the host reads.
#include "arch/unwind.h"

#include "arch/arm64/cpu.h"
#include "arch/arm64/decode.h"

namespace boardtap::arch::arm64 {

using Word = CodeReader::Address;

#pragma GCC diagnostic error "-Wmissing-field-initializers"
const UnwindTraits kUnwindTraits{
    .cpu = kCpu,
    .instruction_set_at = [](CodeReader&, Word, bool) -> const InstructionSet& { return kCode; },
    .follows_link_and_jump = [](CodeReader&, Word, const InstructionSet&) { return false; },
    .exception_rule = [](CodeReader&, Word) { return UnwindRule{}; },
    .rule_in_kernel_page = [](std::string_view, Word, bool) { return UnwindRule{}; },
    .signal_registers = [](uint32_t) { return 312U; },
    .exit = 93,
    .sigreturn = 139,
    .rt_sigreturn = 139};

}  // namespace boardtap::arch::arm64
