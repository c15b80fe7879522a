// The variables that a probe sees: at a function's entry or return, or at a location within it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/dwarf/code_location.h"
#include "symbols/elf/address.h"
#include "symbols/values/type.h"
#include "symbols/values/value.h"

namespace boardtap::symbols {

struct PlacedVariable;

struct Variable {
  std::string name;  // Without the $.
  Type type;
  bool located = true;  // False if it is optimised out.
};

// A cheap handle, good for as long as the Kernel that it came from. Names have no $.
class Scope {
 public:
  // `die` is the function's DWARF entry. `symbol` is its name in the symbol table, suffix and all.
  Scope(const DebugInfo& info, const void* die, LinkAddress entry, std::string symbol);
  Scope(const DebugInfo& info, const CodeLocation& location);

  // "fs/read_write.c:450". Empty if DWARF does not say.
  std::string source() const;

  std::vector<Variable> parameters() const;  // In the order of the source.
  std::vector<Variable> locals() const;      // From the innermost block outwards.
  bool has_parameter(std::string_view name) const;
  // A parameter or a local, whose recipe holds only at the entry or the location, or else a global
  // that the function can see, whose recipe holds anywhere. Throws Unreadable.
  Value variable(std::string_view name) const;

  std::optional<Variable> result() const;  // Named "return". None for a void function.
  // The recipe holds only at the function's return. Throws Unreadable.
  Value return_value() const;

 private:
  friend class Kernel;
  friend class Program;

  std::vector<PlacedVariable> locate() const;
  std::vector<PlacedVariable> locate_parameters() const;
  std::vector<Variable> listed(bool parameters) const;
  bool follows_convention() const;
  std::string title() const;

  const DebugInfo* info_;
  const void* die_;
  LinkAddress entry_;
  std::string symbol_;
  std::optional<CodeLocation> location_;
};

}  // namespace boardtap::symbols
