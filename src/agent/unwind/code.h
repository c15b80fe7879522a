// What the agent can tell of a frame from the board's own copy of a file, with no host.
#pragma once

#include <cstdint>
#include <optional>

#include "agent/process/elf_file.h"
#include "agent/process/perf_ring.h"
#include "wire/protocol/unwind_table.h"

namespace boardtap::agent::unwinding {

using process::Word;

enum class InstructionSet : uint8_t { Arm, Thumb, Arm64 };

// A file's bytes by link address. Those that it does not have read as zeros.
class Code {
 public:
  explicit Code(const process::ElfFile& file) : file_(file) {}

  const process::ElfFile& file() const { return file_; }
  uint32_t half(Word address);
  uint32_t word(Word address) { return half(address) | half(address + 2) << 16; }

 private:
  const process::ElfFile& file_;
  Word start_ = 0;
  Word size_ = 0;
  uint16_t block_[256];
};

// perf does not give the status register, so this goes by the look of the code.
InstructionSet instruction_set_at(Code& code, Word address);
bool follows_call(Code& code, Word address, InstructionSet set);

// Whether an instruction in that range pushes the link register, as a function that has a caller
// does.
bool saves_link(Code& code, Word from, Word to, InstructionSet set);

// Whether the code there does nothing but return from a signal's handler, or end its thread.
bool returns_from_signal(Code& code, Word address, InstructionSet set);
bool ends_thread(Code& code, Word address, InstructionSet set);

// From .ARM.exidx. It is made for exceptions, so it holds only where its function makes a call.
wire::UnwindRule exception_rule(Code& code, Word address);

// For any instruction: follows the code from there to its return, or to a call that has an
// exception_rule(), and accounts for what that does to the stack.
wire::UnwindRule rule_by_reading_ahead(Code& code, Word address, InstructionSet set);
// For a return address with no table, as in libgcc's wrappers of division: only if a few
// instructions lead straight to a return. Further on, the code may be another function's.
wire::UnwindRule rule_of_epilogue(Code& code, Word address, InstructionSet set);

}  // namespace boardtap::agent::unwinding
