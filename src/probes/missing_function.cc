#include "probes/missing_function.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "arch/system_calls.h"
#include "base/near_names.h"

namespace boardtap::probes {
namespace {

using symbols::Symbol;
using symbols::SymbolName;
using symbols::SymbolTable;

// The system call that `name` would serve on some CPU or in some release.
std::optional<std::string> system_call_in(std::string_view name) {
  for (const std::string_view prefix :
       {"sys_", "SyS_", "__se_sys_", "__do_sys_", "__x64_sys_", "__arm64_sys_"}) {
    if (name.starts_with(prefix)) return std::string(name.substr(prefix.size()));
  }
  return std::nullopt;
}

std::optional<std::string> function_serving(std::string_view call, const SymbolTable& table) {
  for (const std::string_view prefix : {"__arm64_sys_", "sys_"}) {
    const std::string name = fmt::format("{}{}", prefix, call);
    if (table.find(name) != nullptr) return name;
  }
  return std::nullopt;
}

std::optional<Match> explain_system_call(const std::string& name, symbols::Kernel& kernel) {
  const std::optional<std::string> call = system_call_in(name);
  if (!call) return std::nullopt;
  const std::string missing = fmt::format("no kernel function '{}'", name);
  const std::optional<std::string> direct = function_serving(*call, kernel.symbols());

  const auto successor = arch::replacement_system_call(kernel.identity().cpu, *call);
  if (const auto used = successor ? function_serving(*successor, kernel.symbols()) : std::nullopt) {
    Match match =
        no_match(fmt::format("{}: on arm64, use {}", missing, *used),
                 {fmt::format("arm64 programs have no {} system call, and make {} instead", *call,
                              *successor)});
    const std::string compat = "__arm64_compat_sys_" + *call;
    if (kernel.symbols().find(compat) != nullptr || direct) {
      match.notes.push_back(
          fmt::format("32-bit programs reach {}",
                      kernel.symbols().find(compat) != nullptr ? compat : direct.value_or("")));
    }
    return match;
  }
  if (!direct) return std::nullopt;
  Match match = no_match(fmt::format("{}: on this kernel, use {}", missing, *direct));
  if (direct->starts_with("__arm64_")) {
    match.notes.emplace_back("the call's arguments are $regs->regs[0] to $regs->regs[5] there");
  }
  return match;
}

Match explain_pattern(const std::string& pattern, symbols::Kernel& kernel) {
  Match match = no_match(fmt::format("no kernel function matches '{}'", pattern));
  if (pattern.starts_with("sys_") && kernel.identity().cpu == wire::Cpu::Arm64) {
    match.notes.push_back(fmt::format("on arm64, system calls are __arm64_{}", pattern));
  }
  return match;
}

}  // namespace

bool has_wildcard(const std::string& name) {
  return name.find_first_of("*?[") != std::string::npos;
}

Match explain_missing_function(const std::string& name, symbols::Kernel& kernel) {
  if (has_wildcard(name)) return explain_pattern(name, kernel);
  if (auto match = explain_system_call(name, kernel)) return *match;

  const SymbolTable& table = kernel.symbols();
  if (const Symbol* symbol = table.find(name)) {
    const char* kind = "a piece that the compiler split from a function";
    if (symbol->kind == Symbol::Kind::Data) kind = "a variable";
    if (symbol->kind == Symbol::Kind::Label) kind = "an assembler label";
    return no_match(fmt::format("'{}' is {}, not a function", name, kind));
  }

  NearNames near(name);
  bool has_fragment = false;
  for (const Symbol& symbol : table.all()) {
    if (symbol.kind != Symbol::Kind::Function) continue;
    const SymbolName parts(symbol.name);
    has_fragment |= parts.function == name;
    if (!parts.is_fragment) near.consider(parts.function);
  }
  if (has_fragment || kernel.is_inline_function(name)) {
    return no_match(
        fmt::format("{} is inlined wherever it is called, so it has no entry to probe", name),
        {"probe a function that calls it, or one that it calls"});
  }
  Match match = no_match(fmt::format("no kernel function '{}'", name), did_you_mean(near.best()));
  if (match.notes.empty()) {
    match.notes.emplace_back(kernel.debug_info_at_hand()
                                 ? "it may be a macro, or in a module"
                                 : "it may be inlined, a macro, or in a module");
  }
  return match;
}

}  // namespace boardtap::probes
