// kernel.function("NAME[@FILE[:LINES]]"), with .call, .inline, .return and .return.maxactive(N).
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "probes/coverage.h"
#include "probes/family.h"
#include "probes/location_sites.h"
#include "probes/missing_function.h"
#include "symbols/dwarf/source_search.h"

namespace boardtap::probes {
namespace {

using symbols::Kernel;
using symbols::SourcePattern;
using symbols::SourceSearch;
using symbols::Symbol;
using symbols::SymbolName;

constexpr int64_t kMaxActiveReturns = 4096;  // The kernel's KRETPROBE_MAXACTIVE_MAX.
constexpr size_t kMaxWithoutIndex = 500;

// One symbol for each address, under the best of the names that match.
Functions functions_named(const SourcePattern& pattern, const symbols::SymbolTable& table) {
  const bool names_clone = pattern.name.find('.') != std::string::npos;
  Functions found;
  for (const Symbol& symbol : table.all()) {
    if (symbol.kind != Symbol::Kind::Function) continue;
    const SymbolName parts(symbol.name);
    const std::string_view name = names_clone ? symbol.name : parts.function;
    if (parts.is_fragment || !pattern.matches_name(name)) continue;
    if (found.empty() || found.back()->offset != symbol.offset) {
      found.push_back(&symbol);
    } else if (is_better_name(symbol, *found.back())) {
      found.back() = &symbol;
    }
  }
  return found;
}

// Removes the functions that kprobes cannot take, and says why of one of them.
std::optional<std::string> drop_unprobeable(Functions& functions, Kernel& kernel) {
  std::optional<std::string> refusal;
  std::erase_if(functions, [&](const Symbol* function) {
    const std::optional<std::string> why = kernel.probe_rules().why_unprobeable(function->offset);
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
  Site site{.symbol = std::string(function.name), .suffix = lang::suffix_of(point, 2)};
  wire::Site& wire = site.wire.emplace();
  wire.kind = wire::Kprobe{
      .position = is_return ? wire::Position::Return : wire::Position::Entry,
      .offset = function.offset.bytes,
      .max_active = components.size() > 3 ? static_cast<uint32_t>(*components[3].number()) : 0};
  wire.function = SymbolName(function.name).function;
  wire.point =
      fmt::format("kernel.function({}){}", lang::string_literal(wire.function), site.suffix);
  wire.optional = is_wild;
  return site;
}

Match nothing_found(const SourcePattern& pattern, bool wants_entries, const Context& context) {
  if (!wants_entries && pattern.file.empty() &&
      !functions_named(pattern, context.kernel.symbols()).empty()) {
    return no_match(fmt::format("no call of '{}' is inlined", pattern.name),
                    {"leave out .inline to probe the calls that are not"});
  }
  if (!wants_entries && !pattern.file.empty()) {
    return no_match(fmt::format("no function '{}' of {} is inlined", pattern.name, pattern.place));
  }
  if (!pattern.file.empty()) return explain_missing_source(pattern, context);
  return explain_missing_function(pattern.name, context);
}

Match match(const lang::ProbePoint& point, const Context& context) {
  Kernel& kernel = context.kernel;
  const int64_t active = point.components.size() > 3 ? *point.components[3].number() : 1;
  if (active < 1 || active > kMaxActiveReturns) {
    return no_match(fmt::format("maxactive({}) is out of range", active),
                    {fmt::format("the kernel takes 1 to {}", kMaxActiveReturns)});
  }
  if (!kernel.has_symbols()) return explain_no_kernel();
  const SourcePattern pattern(*point.components[1].text());
  const bool is_wild = symbols::has_wildcard(pattern.name);
  const std::string variant = point.components.size() > 2 ? point.components[2].name : "";
  const bool wants_entries = variant != "inline";
  const bool wants_inlined =
      !wants_entries || (variant.empty() && (!pattern.file.empty() || kernel.debug_info_at_hand()));

  std::optional<SourceSearch> search;
  if (wants_inlined || !pattern.file.empty()) {
    search.emplace(
        kernel.debug_info(wants_entries ? "finding a function by its source file" : ".inline"),
        pattern);
  }
  Functions functions = wants_entries ? functions_named(pattern, kernel.symbols()) : Functions();
  std::vector<symbols::CodeLocation> calls;
  const bool lists_many = context.options.only_points && is_wild && pattern.lines.empty();
  if (search && wants_inlined) {
    calls = lists_many ? search->one_inlined_call_each() : search->inlined_calls();
  }
  if (lists_many && functions.size() > kMaxWithoutIndex && kernel.debug_info_at_hand()) {
    kernel.debug_info(pattern.name).index();  // For full_point().
  }
  if (search && !pattern.file.empty()) {
    std::erase_if(functions, [&](const Symbol* each) { return !search->is_in_place(*each); });
  }
  if (functions.empty() && calls.empty()) return nothing_found(pattern, wants_entries, context);

  const std::optional<std::string> refusal = drop_unprobeable(functions, kernel);
  LocationSites inlined = sites_at(calls, "function", wants_entries ? "" : ".inline", kernel);
  if (functions.empty() && inlined.sites.empty()) {
    const std::string why = refusal.value_or("cannot probe " + inlined.refusal.value_or(""));
    if (!is_wild) return no_match(why);
    return no_match(fmt::format("no function that matches '{}' can be probed", pattern.name),
                    {why});
  }

  Match result{.lacks_inlined = variant.empty() && !search};
  result.sites.reserve(functions.size() + inlined.sites.size());
  std::ranges::stable_sort(functions, {}, &Symbol::name);
  for (const Symbol* function : functions) {
    Site site = site_for(*function, point, is_wild);
    if (site.wire && !is_wild) site.wire->point = full_point(site, kernel);
    result.sites.push_back(std::move(site));
  }
  for (Site& site : inlined.sites) {
    if (site.wire) site.wire->optional |= is_wild || !functions.empty();
    result.sites.push_back(std::move(site));
  }
  result.warn(inlined.conditional);
  if (is_wild) return result;

  result.warn(inlined.omissions);
  if (refusal) result.warn("one copy of " + *refusal);
  if (functions.empty()) return result;
  result.warn(shared_code_warning(functions, kernel));
  // .call asks for the calls that are not inlined.
  if (variant == "return" || result.lacks_inlined) {
    result.warn(inlining_warning(functions, pattern, kernel));
  }
  return result;
}

}  // namespace

Family kernel_function_family() {
  return {
      {"kernel.function(string)", "kernel.function(string).call", "kernel.function(string).inline",
       "kernel.function(string).return", "kernel.function(string).return.maxactive(number)"},
      match};
}

}  // namespace boardtap::probes
