// Runs a DWARF location description on expressions instead of numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "symbols/dwarf/debug_info.h"
#include "symbols/values/value.h"

namespace boardtap::symbols {

using Description = std::span<Dwarf_Op>;

// What a description may refer to, at the point where it is read.
struct Frame {
  uint32_t registers = 0;  // How many hold what DWARF means by them, from register 0 up.
  bool has_stack_pointer = false;
  bool is_entry = false;           // No instruction of the function has changed a register yet.
  std::optional<Expression> base;  // What DW_OP_fbreg counts from.
};

// None if `attribute` is missing or holds a list.
std::optional<Description> only_description(Dwarf_Attribute* attribute);

// `description` is from `attribute`. It gives up on whatever it is not sure of.
std::optional<Place> interpret(const DebugInfo& info, Dwarf_Attribute* attribute,
                               Description description, const Frame& frame);

std::optional<Piece> constant_piece(const Dwarf_Block& block);

}  // namespace boardtap::symbols
