// The markers that <sys/sdt.h> leaves in a program's notes, and where their arguments are.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/cpu.h"
#include "symbols/elf/elf_image.h"
#include "symbols/values/expression.h"

namespace boardtap::symbols {

struct Marker {
  std::string provider;
  std::string name;
  LinkAddress address;
  LinkAddress semaphore;               // 0 if it has none.
  std::vector<std::string> arguments;  // As the assembler spelled them: "-4@[sp, 12]".
};

std::vector<Marker> markers_in(const ElfImage& file);

// None for a float, and for an operand that names a symbol.
std::optional<Expression> marker_argument(std::string_view text, const arch::Architecture& cpu);

}  // namespace boardtap::symbols
