// Finds the statements and the inlined calls in the code of one compiled function.
#pragma once

#include <span>
#include <vector>

#include "symbols/dwarf/code_location.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/die.h"
#include "symbols/dwarf/line_table.h"
#include "symbols/elf/machine_code.h"

namespace boardtap::symbols {

// The code that the compiler made of a function in one place.
struct Copy {
  Dwarf_Die die;
  Dwarf_Die origin;
  Moment entry;
  // False for the tail of a function that GCC split in two: reaching it is not another call.
  bool is_call = true;

  bool is_inlined() const { return tag_of(die) == DW_TAG_inlined_subroutine; }
};

// `function` itself, then all that was inlined into it. None if it has no code.
std::vector<Copy> copies_in(const DebugInfo& info, Dwarf_Die function);

class FunctionBody {
 public:
  // `copies` are those of copies_in(), and `patched` is for MachineCode.
  FunctionBody(const DebugInfo& info, std::span<const Copy> copies,
               std::span<const TextOffset> patched);

  // Each takes the function whose text is at `definition`: this one, or one inlined into it.
  std::vector<CodeLocation> calls(const Definition& definition) const;
  // The points at which control enters a line from another.
  std::vector<CodeLocation> statements(const Definition& definition) const;

 private:
  struct Statement;
  using Statements = std::vector<Statement>;

  std::vector<const Copy*> copies_of(const Definition& definition) const;
  Statements statements_of(const Definition& definition, std::span<const Copy* const> copies) const;
  void link(Statements& statements, size_t copies) const;
  CodeLocation location(const Copy& copy, const Definition& definition, Moment moment,
                        uint32_t line) const;
  CodeLocation location(const Statement& statement, std::span<const Copy* const> copies,
                        uint32_t line) const;

  const DebugInfo& info_;
  std::span<const Copy> copies_;
  std::vector<AddressRange> ranges_;
  const LineTable& lines_;
  MachineCode code_;
};

}  // namespace boardtap::symbols
