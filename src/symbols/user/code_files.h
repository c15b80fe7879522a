// Reads what stubs need of a program or library.
#pragma once

#include <string>

#include "arch/stub/code_file.h"

namespace boardtap::symbols {

struct PatchableFile {
  arch::stub::CodeFile code;
  bool is_library = false;
  bool needs_libraries = false;
};

// `debug_path` may add symbols, or be empty. Throws Failure.
PatchableFile read_patchable(const std::string& code_path, const std::string& debug_path);

}  // namespace boardtap::symbols
