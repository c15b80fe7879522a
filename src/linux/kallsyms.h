// Parses /proc/kallsyms and /proc/modules. The results point into the text.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace boardtap::linux {

struct KernelSymbol {
  uint64_t address = 0;  // 0 if kptr_restrict hides it.
  char type = 0;         // As nm gives it.
  std::string_view name;
  std::string_view module;  // Empty for the kernel's own.

  bool is_absolute() const { return type == 'a' || type == 'A'; }
};

// None if the line makes no sense.
std::optional<KernelSymbol> parse_kallsyms_line(std::string_view line);

struct LoadedModule {
  std::string_view name;
  uint64_t size = 0;
  uint64_t address = 0;  // 0 if kptr_restrict hides it.
  bool is_live = false;  // Neither loading nor unloading.
};

// Leaves out lines that make no sense.
std::vector<LoadedModule> parse_modules(std::string_view text);

}  // namespace boardtap::linux
