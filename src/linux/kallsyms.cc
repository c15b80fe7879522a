#include "linux/kallsyms.h"

#include <algorithm>

#include "base/parse.h"

namespace boardtap::linux {

// "c0300000 T _stext", or "bf000010 t lo_open\t[loop]"
std::optional<KernelSymbol> parse_kallsyms_line(std::string_view line) {
  constexpr size_t kMaxNameLength = 512;
  const std::optional<uint64_t> address = parse_number<uint64_t>(take_until(line, ' '), 16);
  const std::string_view type = take_until(line, ' ');
  const std::string_view name = take_until(line, '\t');
  if (!address || type.size() != 1 || name.empty() || name.size() > kMaxNameLength ||
      !std::ranges::all_of(name, [](char c) { return c > ' ' && c <= '~'; })) {
    return std::nullopt;
  }
  if (line.empty()) return KernelSymbol{*address, type.front(), name};
  if (line.size() < 3 || !line.starts_with('[') || !line.ends_with(']')) return std::nullopt;
  return KernelSymbol{*address, type.front(), name, line.substr(1, line.size() - 2)};
}

// "loop 32768 0 - Live 0xbf000000 (E)"
std::vector<LoadedModule> parse_modules(std::string_view text) {
  std::vector<LoadedModule> modules;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    const std::string_view name = take_word(line);
    const std::optional<uint64_t> size = parse_number<uint64_t>(take_word(line));
    take_word(line);  // How many users it has,
    take_word(line);  // and which.
    const bool is_live = take_word(line) == "Live";
    if (size && line.starts_with(" 0x"))
      modules.push_back({name, *size, leading_number(line, 16), is_live});
  }
  return modules;
}

}  // namespace boardtap::linux
