// Tells which units may have code from a source file, without decoding their line tables.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "symbols/dwarf/die.h"
#include "symbols/elf/elf_image.h"

namespace boardtap::symbols {

class FileFilter {
 public:
  // `pattern` is a path with wildcards. An empty one lets every unit through.
  FileFilter(const ElfImage& file, std::string_view pattern);

  // False only if no file that `unit` was compiled from can match.
  bool admits(Dwarf_Die unit) const;

 private:
  // Text of the pattern that has no wildcard or slash.
  struct Word {
    std::string text;
    std::vector<bool> is_in_string;  // By the string's offset in .debug_line_str.
  };

  std::string_view header_of(Dwarf_Die unit) const;

  std::string_view tables_;
  std::vector<Word> words_;
};

}  // namespace boardtap::symbols
