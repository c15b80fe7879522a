// The types that a running kernel describes itself with, for when there is no vmlinux.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "symbols/elf/elf_image.h"
#include "symbols/elf/symbol_table.h"

namespace boardtap::symbols {

struct BtfInput {
  std::string name;          // For messages.
  std::string_view kernel;   // /sys/kernel/btf/vmlinux
  std::string_view module;   // The file that extends it, if a module's types are wanted.
  bool is_by_clang = false;  // It changes static functions' arguments and keeps their names.
  TextOffset origin;         // Of the code that `symbols` has.
};

// An image whose DWARF says what the BTF says, so that types have one reader. It describes each
// function whose name stands for one prototype and one symbol. Throws Failure.
std::unique_ptr<ElfImage> image_from_btf(const BtfInput& input, const arch::Architecture& cpu,
                                         const SymbolTable& symbols);

}  // namespace boardtap::symbols
