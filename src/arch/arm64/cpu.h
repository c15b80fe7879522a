// The descriptor of AArch64.
#pragma once

#include <elf.h>

#include "arch/cpu.h"

namespace boardtap::arch::arm64 {

constexpr bool is_kernel_machine(std::string_view machine) { return machine == "aarch64"; }

// A 64-bit kernel calls itself armv8l to a 32-bit personality.
constexpr bool is_named(std::string_view name) {
  return name == "arm64" || name == "aarch64" || name == "armv8" || name == "armv8l";
}

inline constexpr const char* kRegisterNames[] = {"sp", "pc"};

inline constexpr Architecture kCpu{.cpu = Cpu::Arm64,
                                   .name = "arm64",
                                   .title = "arm64",
                                   .is_kernel_machine = is_kernel_machine,
                                   .is_named = is_named,
                                   .elf_machine = EM_AARCH64,
                                   .word_size = 8,
                                   .compat = Cpu::Arm,
                                   .has_uprobes = true,
                                   .helper_page = 0,
                                   .registers = {.arguments = 8,
                                                 .last_general = 31,
                                                 .fp = 29,
                                                 .thumb_fp = kNoRegister,
                                                 .sp = 31,
                                                 .lr = 30,
                                                 .pc = 32,
                                                 .status = 33,
                                                 .first_preserved = 19,
                                                 .prefix = "x",
                                                 .first_named = 31,
                                                 .names = kRegisterNames},
                                   .system_call = {.number_register = 8,
                                                   .saved_number = 35,
                                                   .saved_first_argument = 34,
                                                   .compat_status = 0x10,
                                                   .aligns_pairs = false,
                                                   .wrapper_prefix = "__arm64_"},
                                   .kernel = {.has_frame_records = true,
                                              .unsigned_bits = (uint64_t{1} << 39) - 1,
                                              .untagged_bits = UINT64_MAX >> 8,
                                              .kretprobe_frame = 0,
                                              .older_kretprobe_frame = 0,
                                              .has_absolute_tables = false,
                                              .fault_address = 0,
                                              .may_deny_user_reads = true,  // From ARMv8.2.
                                              .bpf_has_64_bit_division = true,
                                              .bpf_has_atomic_bits = true,
                                              .has_unsound_early_jit = false}};

}  // namespace boardtap::arch::arm64
