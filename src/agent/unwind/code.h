// What the agent can tell of a frame from the board's own copy of a file, with no host.
#pragma once

#include <cstdint>

#include "arch/native.h"
#include "arch/unwind.h"
#include "linux/elf_file.h"
#include "linux/perf_ring.h"

namespace boardtap::agent::unwind {

using arch::InstructionSet;
using arch::UnwindRule;
using linux::Word;

// A program whose word is not the agent's own is one of the kernel's compat CPU.
inline const arch::UnwindTraits& traits_of_program(uint32_t word_size) {
  return word_size == arch::kNative.word_size ? *arch::unwind_traits(arch::kNative.cpu)
                                              : *arch::unwind_traits(arch::kNativeCompat.cpu);
}

// Reads a file of the board's.
class Code final : public arch::CodeReader {
 public:
  explicit Code(const linux::ElfFile& file) : file_(file) {}

  const arch::UnwindTraits& traits() const { return traits_of_program(file_.word_size()); }
  uint32_t half(Word address) override;
  Range segment(uint32_t type) const override;

 private:
  const linux::ElfFile& file_;
  Word start_ = 0;
  Word size_ = 0;
  uint16_t block_[256];
};

bool follows_call(Code& code, Word address, const InstructionSet& set);

// Whether an instruction in that range pushes the link register, as a function that has a caller
// does.
bool saves_link(Code& code, Word from, Word to, const InstructionSet& set);

// The number of the system call that the next two instructions make, or -1.
int32_t system_call_at(Code& code, Word address, const InstructionSet& set);

// For any instruction: follows the code from there to its return, or to a call that has an
// exception_rule(), and accounts for what that does to the stack.
UnwindRule rule_from_epilogue(Code& code, Word address, const InstructionSet& set);
// For a return address with no table, as in libgcc's wrappers of division: only if a few
// instructions lead straight to a return. Further on, the code may be another function's.
UnwindRule rule_from_short_epilogue(Code& code, Word address, const InstructionSet& set);

}  // namespace boardtap::agent::unwind
