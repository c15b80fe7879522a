// The descriptor of 32-bit ARM, with the EABI.
#pragma once

#include <elf.h>

#include "arch/cpu.h"

namespace boardtap::arch::arm {

// A big-endian kernel's name ends in "b".
constexpr bool is_kernel_machine(std::string_view machine) {
  return machine.starts_with("arm") && machine.ends_with('l');
}

constexpr bool is_named(std::string_view name) {
  return name == "arm" || name == "armhf" || name == "armel" ||
         (name.size() > 4 && name.starts_with("armv") && name[4] >= '4' && name[4] <= '7' &&
          !name.ends_with('b'));
}

inline constexpr const char* kRegisterNames[] = {"fp", "ip", "sp", "lr", "pc", "cpsr"};

inline constexpr Architecture kCpu{
    .cpu = Cpu::Arm,
    .name = "arm",
    .title = "32-bit ARM",
    .is_kernel_machine = is_kernel_machine,
    .is_named = is_named,
    .elf_machine = EM_ARM,
    .word_size = 4,
    .compat = Cpu::Other,
    .has_uprobes = false,
    .helper_page = 0xffff0000,
    .registers = {.arguments = 4,
                  .last_general = 14,
                  .fp = 11,
                  .thumb_fp = 7,
                  .sp = 13,
                  .lr = 14,
                  .pc = 15,
                  .status = 16,
                  .first_preserved = 4,
                  .prefix = "r",
                  .first_named = 11,
                  .names = kRegisterNames},
    .system_call = {.number_register = 7,
                    .saved_number = 7,
                    .saved_first_argument = 17,
                    .compat_status = 0,
                    .aligns_pairs = true,
                    .wrapper_prefix = ""},
    .kernel = {.has_frame_records = false,
               .unsigned_bits = UINT64_MAX,
               .untagged_bits = UINT64_MAX,
               .kretprobe_frame = 64,        // r0 to r15
               .older_kretprobe_frame = 48,  // r0 to r11
               .has_absolute_tables = true,
               .fault_address = kNoRegister,
               .may_deny_user_reads = false,
               .bpf_has_64_bit_division = false,
               .bpf_has_atomic_bits = false,
               .has_unsound_early_jit = true}};  // That of Linux 4.14 gets tail calls wrong.

}  // namespace boardtap::arch::arm
