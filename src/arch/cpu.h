// What boardtap knows of each CPU: its names, its word and its registers.
#pragma once

#include <cstdint>
#include <string_view>

namespace boardtap::arch {

// Recordings store these values. Other stands for every CPU that boardtap has no probes for.
enum class Cpu : uint8_t { Other, Arm, Arm64 };

struct Architecture {
  Cpu cpu;
  std::string_view name;  // As -a and the kernel's source tree spell it.
  uint16_t elf_machine;
  uint32_t word_size;           // Bytes in a pointer, a long and a word of struct pt_regs.
  uint32_t argument_registers;  // From register 0 up.
  // General registers have the same numbers in DWARF and as words of struct pt_regs.
  uint32_t stack_pointer;
  uint32_t last_register;
};

// Null for Cpu::Other.
const Architecture* architecture(Cpu cpu);
const Architecture* architecture_of_elf(uint16_t elf_machine);
// Takes the names of -a and of uname -m: "arm", "armv7l", "arm64", "aarch64". Null for others.
const Architecture* architecture_named(std::string_view name);

}  // namespace boardtap::arch
