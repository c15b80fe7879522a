// kernel.function("NAME[@FILE[:LINE]]"), with .call, .return and .return.maxactive(N).
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "probes/coverage.h"
#include "probes/family.h"
#include "probes/missing_function.h"

namespace boardtap::probes {
namespace {

using symbols::Kernel;
using symbols::Symbol;
using symbols::SymbolName;

constexpr int64_t kMostActiveReturns = 4096;  // The kernel's KRETPROBE_MAXACTIVE_MAX.

struct Pattern {
  explicit Pattern(const std::string& text) : name(text.substr(0, text.find('@'))) {
    if (name.size() == text.size()) return;
    file = text.substr(name.size() + 1);
    const size_t mark = file.find_last_of(":+");
    if (mark == std::string::npos ||
        file.find_first_not_of("0123456789*,-", mark + 1) != std::string::npos) {
      return;
    }
    line = file.substr(mark);
    file.resize(mark);
  }

  std::string name;
  std::string file;
  std::string line;  // With its colon or plus sign.
};

bool matches(const std::string& pattern, std::string_view text) {
  return fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
}

// One symbol for each address, under the best of the names that match.
Functions functions_named(const std::string& pattern, const symbols::SymbolTable& table) {
  const bool is_wild = has_wildcard(pattern);
  const bool names_clone = pattern.find('.') != std::string::npos;
  Functions found;
  for (const Symbol& symbol : table.all()) {
    if (symbol.kind != Symbol::Kind::Function) continue;
    const SymbolName parts(symbol.name);
    const std::string_view name = names_clone ? symbol.name : parts.function;
    if (parts.is_fragment || !(is_wild ? matches(pattern, name) : name == pattern)) continue;
    if (found.empty() || found.back()->offset != symbol.offset) {
      found.push_back(&symbol);
    } else if (is_better_name(symbol, *found.back())) {
      found.back() = &symbol;
    }
  }
  return found;
}

bool is_in_file(const Symbol& function, const Pattern& pattern, Kernel& kernel) {
  const std::optional<symbols::Scope> scope = scope_if_any(function, kernel);
  if (!scope) return false;
  const std::string file = scope->file();
  const bool is_absolute_form = pattern.file.starts_with('/') && pattern.file.ends_with("/" + file);
  return (matches(pattern.file, file) || matches("*/" + pattern.file, file) || is_absolute_form) &&
         (pattern.line.empty() || scope->source().ends_with(pattern.line));
}

Match not_in_file(const Functions& named, const Pattern& pattern, Kernel& kernel) {
  Match match = no_match(
      fmt::format("no kernel function '{}' in {}{}", pattern.name, pattern.file, pattern.line));
  if (!pattern.line.empty()) {
    match.notes.emplace_back(
        "a line number must be the one that the function is declared on, as a listing shows it");
  }
  if (has_wildcard(pattern.name)) return match;
  if (const auto scope = scope_if_any(*named[0], kernel)) {
    match.notes.push_back(fmt::format("there is one at {}", scope->source()));
  }
  return match;
}

// Removes the functions that kprobes cannot take, and says why of one of them.
std::optional<std::string> drop_unprobeable(Functions& functions, Kernel& kernel) {
  std::optional<std::string> refusal;
  std::erase_if(functions, [&](const Symbol* function) {
    const std::optional<std::string> why = kernel.why_unprobeable(function->offset);
    if (why && !refusal) {
      refusal =
          fmt::format("{} cannot be probed: it {}", SymbolName(function->name).function, *why);
    }
    return why.has_value();
  });
  return refusal;
}

Site site_for(const Symbol& function, const lang::ProbePoint& point, bool is_wild) {
  const auto& components = point.components;
  const bool is_return = components.size() > 2 && components[2].name == "return";
  Site site{.symbol = std::string(function.name)};
  if (components.size() > 2) {
    site.suffix = "." + lang::to_string({{components.begin() + 2, components.end()}});
  }
  wire::Site& wire = site.wire.emplace();
  wire.trigger = is_return ? wire::Trigger::KernelReturn : wire::Trigger::KernelEntry;
  wire.function = SymbolName(function.name).function;
  wire.point =
      fmt::format("kernel.function({}){}", lang::string_literal(wire.function), site.suffix);
  wire.text_offset = function.offset.bytes;
  if (components.size() > 3) wire.active_returns = static_cast<uint32_t>(*components[3].number());
  wire.optional = is_wild;
  return site;
}

std::optional<Match> refuse_early(const lang::ProbePoint& point, Kernel& kernel) {
  if (point.components.size() > 3) {
    const int64_t active = *point.components[3].number();
    if (active < 1 || active > kMostActiveReturns) {
      return no_match(fmt::format("maxactive({}) is out of range", active),
                      {fmt::format("the kernel takes 1 to {}", kMostActiveReturns)});
    }
  }
  if (kernel.has_symbols()) return std::nullopt;
  return no_match("kernel probes need an arm or arm64 board",
                  {"name one with -t, such as -t root@board or -t qemu:armv7",
                   "to check or list probes with no board, give its vmlinux with -r"});
}

Match match(const lang::ProbePoint& point, const Context& context) {
  Kernel& kernel = context.kernel;
  if (auto refusal = refuse_early(point, kernel)) return *refusal;
  const Pattern pattern(*point.components[1].text());
  if (pattern.name.empty() || pattern.name.find('\0') != std::string::npos) {
    return no_match("kernel.function needs a function's name, or * for any");
  }
  const bool is_wild = has_wildcard(pattern.name);

  Functions functions = functions_named(pattern.name, kernel.symbols());
  if (functions.empty()) return explain_missing_function(pattern.name, kernel);
  if (!pattern.file.empty()) {
    const Functions named = functions;
    std::erase_if(functions,
                  [&](const Symbol* each) { return !is_in_file(*each, pattern, kernel); });
    if (functions.empty()) return not_in_file(named, pattern, kernel);
  }
  const std::optional<std::string> refusal = drop_unprobeable(functions, kernel);
  if (refusal && functions.empty()) {
    if (!is_wild) return no_match(*refusal);
    return no_match(fmt::format("no function that matches '{}' can be probed", pattern.name),
                    {*refusal});
  }

  Match result;
  std::ranges::stable_sort(functions, {}, &Symbol::name);
  for (const Symbol* function : functions) {
    Site site = site_for(*function, point, is_wild);
    if (site.wire && !is_wild) site.wire->point = full_point(site, kernel);
    result.sites.push_back(std::move(site));
  }
  if (is_wild) return result;

  if (refusal) result.warnings.push_back("one copy of " + *refusal);
  if (auto warning = shared_code_warning(functions, kernel)) result.warnings.push_back(*warning);
  // .call asks for the calls that are not inlined.
  if (point.components.back().name == "call") return result;
  if (auto warning = inlining_warning(functions, kernel)) result.warnings.push_back(*warning);
  return result;
}

}  // namespace

Family kernel_function_family() {
  return {{"kernel.function(string)", "kernel.function(string).call",
           "kernel.function(string).return", "kernel.function(string).return.maxactive(number)"},
          match};
}

}  // namespace boardtap::probes
