// The symbols of a running kernel, from its /proc/kallsyms.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "symbols/elf/symbol_table.h"

namespace boardtap::symbols {

// Leaves out modules and lines that make no sense. A symbol's size is the gap to the next one.
// Throws Failure if the addresses are hidden or the list is incomplete.
SymbolTable parse_kallsyms(std::string text);

// The cache holds offsets, so it outlives a reboot and tells nothing of where the kernel is.
// Trouble with it is never an error.
std::optional<SymbolTable> load_cached_symbols(const std::string& directory,
                                               const std::string& build_id);
void cache_symbols(const std::string& directory, const std::string& build_id,
                   const SymbolTable& table);

// Where the symbols are kept, if anywhere. Other files of that kernel add an ending to it.
std::optional<std::string> cache_path(const std::string& directory, const std::string& build_id);
void write_cache_file(const std::string& path, std::string_view bytes);

}  // namespace boardtap::symbols
