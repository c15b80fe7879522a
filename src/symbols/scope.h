// The variables of one kernel function, as a probe on its first instruction or its return sees
// them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/address.h"
#include "symbols/type.h"
#include "symbols/value.h"

namespace boardtap::symbols {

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

  // "fs/read_write.c:450". Empty if DWARF does not say.
  std::string source() const;
  std::string file() const;

  std::vector<Variable> parameters() const;  // In the order of the source.
  bool has_parameter(std::string_view name) const;
  // A parameter, whose recipe holds only at the function's entry, or else a global that the
  // function can see, whose recipe holds anywhere. Throws Unreadable.
  Value variable(std::string_view name) const;

  std::optional<Variable> result() const;  // Named "return". None for a void function.
  // The recipe holds only at the function's return. Throws Unreadable.
  Value return_value() const;

  // The functions of its own unit that have it inlined, whose calls a probe on it cannot see.
  std::vector<std::string> inlined_into() const;

  // Where DWARF says that a parameter is at the entry, whatever the calling convention says.
  std::optional<Place> described_place(std::string_view name) const;

 private:
  friend class Kernel;
  struct Parameter;

  std::vector<Parameter> locate_parameters() const;
  bool follows_convention() const;
  std::string title() const;

  const DebugInfo* info_;
  const void* die_;
  LinkAddress entry_;
  std::string symbol_;
};

}  // namespace boardtap::symbols
