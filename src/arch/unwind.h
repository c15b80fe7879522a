// The rule that leads from a frame to its caller, and what the unwinder needs to know of each CPU.
#pragma once

#include <cstdint>
#include <string_view>

#include "arch/instruction.h"

namespace boardtap::arch {

// For the kernel's code and for programs'. The frame's end is what DWARF calls the CFA.
struct UnwindRule {
  enum class Kind : uint8_t {
    None,
    // The register that the frame's end is counted from.
    Sp,
    Fp,       // x29 or r11
    ThumbFp,  // r7
    Outermost,
    // The agent finds these two for itself.
    Signal,     // A handler returns here, and the stack holds the registers that it interrupted.
    NotAReturn  // No call comes before it, so the frame within was misread.
  };

  Kind kind = Kind::None;
  int32_t end = 0;
  // Where registers are saved, from the frame's end. 0 for one that still has its value.
  int32_t lr = 0;
  int32_t fp = 0;
  int32_t thumb_fp = 0;

  bool has_frame() const { return kind >= Kind::Sp && kind <= Kind::ThumbFp; }
  bool operator==(const UnwindRule&) const = default;
};

// A file's bytes by link address. Those that it does not have read as zeros.
class CodeReader {
 public:
  using Address = unsigned long;
  struct Range {
    Address start = 0;
    Address size = 0;
  };

  virtual uint32_t half(Address address) = 0;
  virtual Range segment(uint32_t type) const = 0;  // The first of that type.
  uint32_t word(Address address) { return half(address) | half(address + 2) << 16; }
  Instruction instruction(Address address, const InstructionSet& set) {
    return set.decode(word(address));
  }

 protected:
  ~CodeReader() = default;
};

// Each CPU's folder defines one, as kUnwindTraits. One that leaves out a field does not compile.
struct UnwindTraits {
  using Address = CodeReader::Address;

  const Architecture& cpu;
  // `address` has its Thumb bit if it is a return address.
  const InstructionSet& (*instruction_set_at)(CodeReader& code, Address address, bool is_return);
  // Whether the code before `address` makes a call with no call instruction.
  bool (*follows_link_and_jump)(CodeReader& code, Address address, const InstructionSet& set);
  // From the CPU's own table for exceptions, so it holds only where a function makes a call.
  UnwindRule (*exception_rule)(CodeReader& code, Address address);
  // For code that the kernel maps into a process and that is not ELF, by the mapping's name.
  UnwindRule (*rule_in_kernel_page)(std::string_view name, Address offset, bool is_return);
  // Where a signal's frame has the interrupted registers, as the words of a pt_regs.
  uint32_t (*signal_registers)(uint32_t first_word_of_frame);
  // The numbers of system calls.
  int32_t exit;
  int32_t sigreturn;
  int32_t rt_sigreturn;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define BOARDTAP_DECLARATION(name, folder) \
  namespace folder {                       \
  extern const UnwindTraits kUnwindTraits; \
  }
#define BOARDTAP_DESCRIPTOR(name, folder) &folder::kUnwindTraits,
// NOLINTEND(bugprone-macro-parentheses)
BOARDTAP_CPUS(BOARDTAP_DECLARATION)
// Null for Cpu::Other. Call it with a constant, so that an agent links only the CPUs that it meets.
consteval const UnwindTraits* unwind_traits(Cpu cpu) {
  constexpr const UnwindTraits* kAll[] = {nullptr, BOARDTAP_CPUS(BOARDTAP_DESCRIPTOR)};
  return kAll[static_cast<size_t>(cpu)];
}
#undef BOARDTAP_DECLARATION
#undef BOARDTAP_DESCRIPTOR

}  // namespace boardtap::arch
