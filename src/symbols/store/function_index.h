// What a wildcard needs to know of all of a kernel's functions. Gathering it means reading all of
// the DWARF, so it is kept between runs under the vmlinux's build id.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/dwarf/line_table.h"
#include "symbols/elf/address.h"

namespace boardtap::symbols {

class DebugInfo;

class FunctionIndex {
 public:
  // With no `cache_directory`, or with trouble there, it is gathered each time.
  FunctionIndex(const DebugInfo& info, const std::string& cache_directory);
  FunctionIndex(const FunctionIndex&) = delete;
  FunctionIndex& operator=(const FunctionIndex&) = delete;

  // A function that has been inlined somewhere.
  struct Inlined {
    std::string_view name;
    Definition definition;
    std::optional<TextOffset> call;  // One of its calls: if any can be probed, such a one.
    std::string_view unit_list;

    std::vector<size_t> units() const;  // Where it is inlined, as indices of DebugInfo::units().
  };
  std::span<const Inlined> inlined() const { return inlined_; }

  // Of the function with that symbol. None if DWARF does not describe it.
  std::optional<Definition> definition(TextOffset entry, std::string_view symbol) const;

 private:
  struct Compiled {
    TextOffset entry;
    std::string_view symbol;
    Definition definition;
  };

  bool parse(std::string_view heading);

  std::string bytes_;
  std::vector<Compiled> compiled_;  // By address.
  std::vector<Inlined> inlined_;
};

}  // namespace boardtap::symbols
