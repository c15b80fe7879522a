#include "probes/missing_function.h"

#include <fmt/core.h>

#include <optional>
#include <string_view>

#include "arch/host/system_call_table.h"
#include "base/near_names.h"
#include "probes/coverage.h"
#include "symbols/dwarf/debug_info.h"

namespace boardtap::probes {
namespace {

using symbols::has_wildcard;
using symbols::Symbol;
using symbols::SymbolName;
using symbols::SymbolTable;

Match no_function(const Context& context, const std::string& what,
                  std::vector<std::string> notes = {}) {
  if (context.module.empty()) return no_match("no kernel function " + what, std::move(notes));
  return {.message = fmt::format("no function {} in the module {}", what, context.module),
          .notes = std::move(notes),
          .names_module = true};
}

// The system call that `name` would serve on some CPU or in some release.
std::optional<std::string> system_call_in(std::string_view name) {
  for (const arch::Architecture* cpu : arch::architectures()) {
    const std::string prefix = fmt::format("{}sys_", cpu->system_call.wrapper_prefix);
    if (name.starts_with(prefix)) return std::string(name.substr(prefix.size()));
  }
  for (const std::string_view prefix : {"sys_", "SyS_", "__se_sys_", "__do_sys_", "__x64_sys_"}) {
    if (name.starts_with(prefix)) return std::string(name.substr(prefix.size()));
  }
  return std::nullopt;
}

std::optional<std::string> function_serving(std::string_view call, symbols::Kernel& kernel) {
  for (const char* prefix : {arch::traits(kernel.identity().cpu).system_call.wrapper_prefix, ""}) {
    const std::string name = fmt::format("{}sys_{}", prefix, call);
    if (kernel.symbols().find(name) != nullptr) return name;
  }
  return std::nullopt;
}

std::optional<Match> explain_system_call(const std::string& name, symbols::Kernel& kernel) {
  const std::optional<std::string> call = system_call_in(name);
  if (!call) return std::nullopt;
  const std::string missing = fmt::format("no kernel function '{}'", name);
  const std::optional<std::string> direct = function_serving(*call, kernel);

  const arch::Architecture& cpu = arch::traits(kernel.identity().cpu);
  const auto successor = arch::replacement_system_call(kernel.identity().cpu, *call);
  if (const auto used = successor ? function_serving(*successor, kernel) : std::nullopt) {
    Match match = no_match(fmt::format("{}: on {}, use {}", missing, cpu.name, *used),
                           {fmt::format("{} programs have no {} system call, and make {} instead",
                                        cpu.name, *call, *successor)});
    const std::string compat =
        fmt::format("{}compat_sys_{}", cpu.system_call.wrapper_prefix, *call);
    const auto reached = kernel.symbols().find(compat) != nullptr ? compat : direct;
    if (reached) match.notes.push_back("32-bit programs reach " + *reached);
    return match;
  }
  if (!direct) return std::nullopt;
  Match match = no_match(fmt::format("{}: on this kernel, use {}", missing, *direct));
  if (!direct->starts_with("sys_")) {
    match.notes.emplace_back("the call's arguments are $regs->regs[0] to $regs->regs[5] there");
  }
  return match;
}

Match explain_pattern(const std::string& pattern, const Context& context) {
  Match match = no_function(context, fmt::format("matches '{}'", pattern));
  const arch::Architecture* cpu =
      pattern.starts_with("sys_") ? arch::architecture(context.kernel.identity().cpu) : nullptr;
  if (cpu != nullptr && *cpu->system_call.wrapper_prefix != '\0') {
    match.notes.push_back(fmt::format("on {}, system calls are {}{}", cpu->name,
                                      cpu->system_call.wrapper_prefix, pattern));
  }
  return match;
}

std::optional<Dwarf_Die> find_inline(const std::string& name, symbols::Kernel& kernel) {
  if (!kernel.debug_info_at_hand()) return std::nullopt;
  return kernel.debug_info(name).find(name, [](Dwarf_Die die) {
    return symbols::tag_of(die) == DW_TAG_subprogram && symbols::has_own(die, DW_AT_inline);
  });
}

// Where some function called `name` is defined.
std::optional<std::string> source_of(const std::string& name, symbols::Kernel& kernel) {
  if (const Symbol* symbol = kernel.symbols().find(name)) {
    const std::optional<symbols::Scope> scope = scope_if_any(*symbol, kernel);
    return scope ? std::optional(scope->source()) : std::nullopt;
  }
  const std::optional<Dwarf_Die> inlined = find_inline(name, kernel);
  return inlined ? std::optional(kernel.debug_info(name).source_of(*inlined)) : std::nullopt;
}

}  // namespace

Match explain_no_kernel() {
  return no_match("kernel probes need an arm or arm64 board",
                  {"name one with -t, such as -t root@board or -t qemu:armv7",
                   "to check or list probes with no board, give its vmlinux with -r"});
}

Match explain_missing_source(const symbols::SourcePattern& pattern, const Context& context) {
  symbols::Kernel& kernel = context.kernel;
  const std::string& name = pattern.name;
  const std::string where = pattern.place.empty() ? "the vmlinux" : pattern.place;
  if (has_wildcard(name)) {
    return no_function(
        context, fmt::format("matches '{}' in {}", name, where),
        {"a file that is built into a module, or not at all, is not in the vmlinux"});
  }
  const std::optional<std::string> source = source_of(name, kernel);
  if (!source && kernel.symbols().find(name) == nullptr) {
    return explain_missing_function(name, context);
  }
  return no_function(context, fmt::format("'{}' has code in {}", name, where),
                     {source ? "it shares its code with the function at " + *source
                             : "the vmlinux has no C source for it"});
}

Match explain_missing_function(const std::string& name, const Context& context) {
  symbols::Kernel& kernel = context.kernel;
  if (has_wildcard(name)) return explain_pattern(name, context);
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
  if (has_fragment || find_inline(name, kernel)) {
    return no_match(
        fmt::format("{} is inlined wherever it is called, so it has no entry or return", name),
        {fmt::format(R"(kernel.function("{}").inline probes the copies that the compiler kept)",
                     name)});
  }
  Match match = no_function(context, fmt::format("'{}'", name), did_you_mean(near.best()));
  const char* const elsewhere = context.module.empty() ? " or in a module" : "";
  if (!kernel.debug_info_at_hand()) {
    match.notes.push_back(fmt::format(
        "it may be a macro{}, or inlined, which .inline finds with a vmlinux", elsewhere));
  } else if (match.notes.empty()) {
    match.notes.push_back(fmt::format("it may be a macro{}", elsewhere));
  }
  return match;
}

}  // namespace boardtap::probes
