// The list of CPUs, and what host and agent both know of each: its names, registers and kernel.
//
// Code outside src/arch never asks which CPU it has. It asks a descriptor what it needs to know.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// X(enumerator, folder and namespace). Recordings store a CPU's position, so add rows at the end.
#define BOARDTAP_CPUS(X) X(Arm, arm) X(Arm64, arm64)

namespace boardtap::arch {

#define BOARDTAP_ENUMERATOR(name, folder) name,
// Other stands for every CPU that boardtap has no probes for.
enum class Cpu : uint8_t { Other, BOARDTAP_CPUS(BOARDTAP_ENUMERATOR) };
#undef BOARDTAP_ENUMERATOR

inline constexpr uint32_t kNoRegister = 255;

// A register's number is its word in struct pt_regs. perf, ptrace and DWARF use the same numbers.
struct RegisterNumbers {
  uint32_t arguments;  // How many hold a function's arguments, from register 0 up.
  uint32_t last_general;
  uint32_t fp;
  uint32_t thumb_fp;  // The frame pointer of a second instruction set, or kNoRegister.
  uint32_t sp;
  uint32_t lr;
  uint32_t pc;
  uint32_t status;
  uint32_t first_preserved;  // A call preserves those from this one to `fp`.
  // ftrace calls a register by `prefix` and its number, except those from `first_named` on.
  const char* prefix;
  uint32_t first_named;
  std::span<const char* const> names;
};

// A call's arguments are in registers 0 to 5, and its result replaces the first.
struct SystemCallAbi {
  uint32_t number_register;
  // The words of pt_regs that still have these when the call returns.
  uint32_t saved_number;
  uint32_t saved_first_argument;
  uint32_t compat_status;  // The bit of the status register that is set in a compat program.
  bool aligns_pairs;       // An argument of two words starts in an even register.
  // From Linux 4.19, the function of a call has this before "sys_", and takes a pt_regs.
  const char* wrapper_prefix;
};

struct KernelTraits {
  // Stacks are chains of frame records, which the kernel can walk. Otherwise they need CFI.
  bool has_frame_records;
  uint64_t unsigned_bits;  // Those of a return address that pointer authentication leaves alone.
  uint64_t untagged_bits;  // Those of a pointer that the CPU does not ignore as a tag.
  // A kretprobe's pt_regs may be only what its trampoline has pushed, with no stack pointer. These
  // are the sizes of that since Linux 5.16 and before. 0 if pt_regs is whole.
  uint32_t kretprobe_frame;
  uint32_t older_kretprobe_frame;
  bool has_absolute_tables;  // __ex_table and __jump_table hold addresses, not offsets.
  uint32_t fault_address;    // The argument of __do_kernel_fault() that has it, or kNoRegister.
  bool may_deny_user_reads;  // The CPU can keep bpf_probe_read() from a process's memory.
  bool bpf_has_64_bit_division;
  bool bpf_has_atomic_bits;
  bool has_unsound_early_jit;  // Before Linux 4.18.

  constexpr bool kretprobe_has_sp() const { return kretprobe_frame == 0; }
};

struct Architecture {
  Cpu cpu;
  std::string_view name;   // As -a and the kernel's source tree spell it.
  std::string_view title;  // For messages.
  // Whether uname -m gives that name to a little-endian kernel, under its own personality.
  bool (*is_kernel_machine)(std::string_view machine);
  bool (*is_named)(std::string_view name);  // By -a, or by uname -m under any personality.
  uint16_t elf_machine;
  uint32_t word_size;    // Bytes in a pointer, a long and a word of struct pt_regs.
  Cpu compat;            // The CPU whose programs its kernel also runs, or Cpu::Other.
  bool has_uprobes;      // Its programs are probed by the kernel's uprobes, and otherwise by stubs.
  uint32_t helper_page;  // Where its programs call kernel helpers at a fixed address, or 0.
  RegisterNumbers registers;
  SystemCallAbi system_call;
  KernelTraits kernel;
};

// Keeps the bits of a number that fit in a pointer.
constexpr uint64_t word_mask(uint32_t word_size) {
  return word_size < sizeof(uint64_t) ? UINT32_MAX : UINT64_MAX;
}

// No instruction is at an odd address, so bit 0 is free to select an instruction set, as for Thumb.
template <class Address>
constexpr Address code_address(Address address) {
  return address & ~Address{1};
}
constexpr bool has_thumb_bit(uint64_t address) { return (address & 1) != 0; }

std::span<const Architecture* const> architectures();
// These give null for a CPU that has no descriptor.
const Architecture* architecture(Cpu cpu);
const Architecture* architecture_of_elf(uint16_t elf_machine);
const Architecture* architecture_named(std::string_view name);  // "arm", "armv7l", "aarch64"
// As architecture(), but Cpu::Other, on which nothing is probed, borrows a 64-bit descriptor.
const Architecture& traits(Cpu cpu);
Cpu cpu_of_machine(std::string_view machine);

// A register as an argument of a kprobe event: "%r0".
std::string ftrace_register(const Architecture& cpu, int64_t number);

}  // namespace boardtap::arch
