// Turns DWARF's location descriptions into places.
#pragma once

#include <optional>

#include "symbols/dwarf/debug_info.h"
#include "symbols/elf/address.h"
#include "symbols/values/value.h"

namespace boardtap::symbols {

// Where `parameter` of `function` is when `entry`, its first instruction, is about to run.
// None if DWARF does not say, or names a place that is filled only by the prologue.
std::optional<Place> place_at_entry(const DebugInfo& info, Dwarf_Die function, Dwarf_Die parameter,
                                    LinkAddress entry);

// Where `variable` is at a moment within the compiled `function`. None if it has no value then.
std::optional<Place> place_at(const DebugInfo& info, Dwarf_Die function, Dwarf_Die variable,
                              Moment moment);
// Whether DWARF follows it from place to place, rather than give one for all of its scope.
bool has_location_list(Dwarf_Die variable);

// Of a variable with static storage, or a constant. None for any other.
std::optional<Place> static_place(const DebugInfo& info, Dwarf_Die variable);

// The variable that a program reaches by `symbol` in its GOT, if it does.
std::optional<Place> imported_place(const ElfImage& file, std::string_view symbol,
                                    int64_t offset = 0);

// The memory at `address` in the file's image.
Place image_place(const ElfImage& file, TextOffset address);

}  // namespace boardtap::symbols
