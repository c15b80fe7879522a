// Finds entries by name in all of a kernel's DWARF, which has no index, without decoding it all.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "symbols/dwarf/die.h"
#include "symbols/elf/elf_image.h"

namespace boardtap::symbols {

// Shows `visit` the top-level entries of `units` that are called `name` and that `wanted` accepts,
// in order, until it returns true. Returns that entry. `wanted` may be shown bytes that only look
// like an entry, so it should do no more than read attributes.
std::optional<Dwarf_Die> search_by_name(const ElfImage& file, std::span<const Dwarf_Die> units,
                                        std::string_view name,
                                        const std::function<bool(Dwarf_Die)>& wanted,
                                        const std::function<bool(Dwarf_Die)>& visit);

}  // namespace boardtap::symbols
