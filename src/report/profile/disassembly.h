// The instructions of a function as text, in ARM, Thumb or AArch64 code.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "symbols/elf/code_names.h"

namespace boardtap::report {

struct Instruction {
  uint64_t address = 0;
  uint32_t size = 0;
  std::string text;  // Constants among the code, and what cannot be decoded, are ".word 0x...".
};

// They cover the symbol with no gap. None if the file lacks the code, or it is another CPU's.
// `shift` is added to each address.
std::vector<Instruction> disassemble(const symbols::CodeNames& file,
                                     const symbols::CodeSymbol& symbol, uint64_t shift);

}  // namespace boardtap::report
