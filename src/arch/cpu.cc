#include "arch/cpu.h"

#include <elf.h>

namespace boardtap::arch {
namespace {

constexpr Architecture kArm{.cpu = Cpu::Arm,
                            .name = "arm",
                            .elf_machine = EM_ARM,
                            .word_size = 4,
                            .argument_registers = 4,
                            .stack_pointer = 13,
                            .last_register = 14};

constexpr Architecture kArm64{.cpu = Cpu::Arm64,
                              .name = "arm64",
                              .elf_machine = EM_AARCH64,
                              .word_size = 8,
                              .argument_registers = 8,
                              .stack_pointer = 31,
                              .last_register = 31};

}  // namespace

const Architecture* architecture(Cpu cpu) {
  if (cpu == kArm.cpu) return &kArm;
  return cpu == kArm64.cpu ? &kArm64 : nullptr;
}

const Architecture* architecture_of_elf(uint16_t elf_machine) {
  if (elf_machine == kArm.elf_machine) return &kArm;
  return elf_machine == kArm64.elf_machine ? &kArm64 : nullptr;
}

const Architecture* architecture_named(std::string_view name) {
  // A 64-bit kernel calls itself armv8l to a 32-bit personality.
  if (name == "arm64" || name == "aarch64" || name == "armv8" || name == "armv8l") return &kArm64;
  if (name == "arm" || name == "armhf" || name == "armel") return &kArm;
  const bool is_32_bit = name.size() > 4 && name.starts_with("armv") && name[4] >= '4' &&
                         name[4] <= '7' && !name.ends_with('b');
  return is_32_bit ? &kArm : nullptr;
}

}  // namespace boardtap::arch
