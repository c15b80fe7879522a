// A kernel's symbols by name and by address, whether from a vmlinux or from kallsyms.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/elf/address.h"

namespace boardtap::symbols {

struct Symbol {
  enum class Kind : uint8_t {
    Function,
    Label,  // In code, but not known to start a function.
    Data,
  };

  std::string_view name;
  TextOffset offset;
  uint64_t size = 0;  // 0 if unknown, as in kallsyms.
  Kind kind = Kind::Function;
  bool is_global = false;
  bool is_weak = false;
  bool is_thumb = false;  // Only a vmlinux tells.
};

// What a compiler made of a function, as the suffixes of its symbol tell.
struct SymbolName {
  explicit SymbolName(std::string_view symbol);

  std::string_view function;     // "f" for "f.isra.0"
  bool is_fragment = false;      // .part, .cold: reaching it is not a call of the function.
  bool is_clone = false;         // .isra, .constprop: it has a calling convention of its own.
  bool may_drop_result = false;  // .isra
};

class SymbolTable {
 public:
  // `names` keeps the symbols' names alive, if nothing else does.
  explicit SymbolTable(std::vector<Symbol> symbols, std::shared_ptr<const std::string> names = {});

  std::span<const Symbol> all() const { return symbols_; }  // By address.
  std::span<const Symbol> at(TextOffset offset) const;
  // The global one, if there are several.
  const Symbol* find(std::string_view name) const;
  // The symbol that `offset` lies in, under the best of its names.
  const Symbol* containing(TextOffset offset) const;

 private:
  std::vector<Symbol> symbols_;
  std::shared_ptr<const std::string> names_;
};

// Orders the names of one address as the kernel does: sys_open before __se_sys_open.
bool is_better_name(const Symbol& a, const Symbol& b);

// $a, $t, $d and $x mark the instruction set, and .L starts an assembler's own label.
bool is_marker(std::string_view name);

}  // namespace boardtap::symbols
