// The kernel's symbols as a kretprobe sees them. Before Linux 4.12 one is placed only by name.
#pragma once

#include <string_view>
#include <unordered_map>

#include "symbols/elf/symbol_table.h"

namespace boardtap::compile {

// Its name before Linux 5.16, which also gave return probes their caller's registers.
inline constexpr const char* kOlderTrampoline = "kretprobe_trampoline";

// The kernel takes a name for the first symbol that has it.
class KretprobeNames {
 public:
  explicit KretprobeNames(const symbols::SymbolTable& table) : table_(table) {
    for (const symbols::Symbol& symbol : table.all()) first_.emplace(symbol.name, &symbol);
  }

  // Empty if each of its names finds another.
  std::string_view of(int64_t offset) const {
    for (const symbols::Symbol& symbol : table_.at({offset})) {
      if (symbol.kind == symbols::Symbol::Kind::Function && first_.at(symbol.name) == &symbol) {
        return symbol.name;
      }
    }
    return {};
  }

 private:
  const symbols::SymbolTable& table_;
  std::unordered_map<std::string_view, const symbols::Symbol*> first_;
};

}  // namespace boardtap::compile
