// Reads the names of a unit's source files from the header of its line table.
//
// libdw would decode the whole table and keep it, which for a kernel is seconds and hundreds of MB.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace boardtap::symbols {

struct FileName {
  std::string_view directory;  // Empty for that of the compilation, before DWARF 5.
  std::string_view name;
};

// By the numbers that DW_AT_decl_file gives them. Empty for a header in a form that is not known.
// `tables` is .debug_line, and `strings` is .debug_line_str.
std::vector<FileName> read_file_names(std::string_view tables, std::string_view strings,
                                      uint64_t table);

}  // namespace boardtap::symbols
