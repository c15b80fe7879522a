#include "probes/coverage.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "probes/location_sites.h"
#include "symbols/dwarf/source_search.h"

namespace boardtap::probes {
namespace {

using symbols::Kernel;
using symbols::Symbol;
using symbols::SymbolName;
using symbols::Unreadable;

constexpr size_t kMaxNamed = 3;

std::string list_some(const std::set<std::string>& names) {
  std::string text;
  size_t count = 0;
  for (const std::string& name : names) {
    if (count++ == kMaxNamed) return fmt::format("{} and {} more", text, names.size() - kMaxNamed);
    text += (text.empty() ? "" : ", ") + name;
  }
  return text;
}

// Like sys_open, SyS_open and __se_sys_open, or memcpy and __memcpy.
bool spell_one_function(std::string_view a, std::string_view b) {
  const auto ends_with = [](std::string_view name, std::string_view tail) {
    return name.ends_with(tail.starts_with("SyS_") ? tail.substr(3) : tail);
  };
  return ends_with(a, b) || ends_with(b, a);
}

// GCC splits a function so that its callers can inline the head.
bool is_split(std::string_view name, Kernel& kernel) {
  const std::string prefix = fmt::format("{}.part.", name);
  return std::ranges::any_of(kernel.symbols().all(),
                             [&](const Symbol& symbol) { return symbol.name.starts_with(prefix); });
}

}  // namespace

std::optional<std::string> inlining_warning(const Functions& copies,
                                            const symbols::SourcePattern& pattern, Kernel& kernel) {
  const std::string_view name = SymbolName(copies[0]->name).function;
  if (!kernel.debug_info_at_hand()) {
    if (!is_split(name, kernel)) return std::nullopt;
    return fmt::format("{} is partly inlined into some callers: their calls are not seen", name);
  }
  // Finding every copy of a header's function would take seconds.
  const std::optional<symbols::Scope> scope = scope_if_any(*copies[0], kernel);
  if (const std::string source = scope ? scope->source() : "";
      source.find(".h:") != std::string::npos) {
    return fmt::format("{} is defined at {}, and calls that were inlined are not seen", name,
                       source);
  }
  std::set<std::string> callers;
  for (const symbols::CodeLocation& location :
       symbols::SourceSearch(kernel.debug_info(pattern.name), pattern).inlined_calls()) {
    callers.insert(host_of(location, kernel));
  }
  if (callers.empty()) return std::nullopt;
  return fmt::format("{} is also inlined into {}: those calls are not seen", name,
                     list_some(callers));
}

std::optional<std::string> shared_code_warning(const Functions& copies, Kernel& kernel) {
  const std::string_view name = SymbolName(copies[0]->name).function;
  std::set<std::string> others;
  for (const Symbol* copy : copies) {
    for (const Symbol& alias : kernel.symbols().at(copy->offset)) {
      const std::string_view other = SymbolName(alias.name).function;
      if (alias.kind == Symbol::Kind::Function && !spell_one_function(name, other)) {
        others.emplace(other);
      }
    }
  }
  if (others.empty()) return std::nullopt;
  return fmt::format("{} shares its code with {}, whose calls are seen too", name,
                     list_some(others));
}

std::optional<symbols::Scope> scope_if_any(const Symbol& function, Kernel& kernel) {
  try {
    return kernel.scope(function.offset, function.name);
  } catch (const Unreadable&) {
    return std::nullopt;
  }
}

}  // namespace boardtap::probes
