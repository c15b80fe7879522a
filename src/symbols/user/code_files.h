// Reads what stubs need of a program or library.
#pragma once

#include <memory>
#include <string>

#include "arch/stub/code_file.h"

namespace boardtap::symbols {

struct PatchableFile {
  std::unique_ptr<arch::stub::CodeFile> code;
  bool is_library = false;
  bool needs_libraries = false;
};

// `debug_path` may add symbols, or be empty. `machine` is the board's uname -m. Throws Failure.
PatchableFile read_patchable(const std::string& code_path, const std::string& debug_path,
                             const std::string& machine);

}  // namespace boardtap::symbols
