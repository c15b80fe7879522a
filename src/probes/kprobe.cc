// kprobe.function("NAME") and kprobe.module("MODULE").function("NAME"): a function's symbol alone.
#include <fmt/core.h>

#include <algorithm>

#include "probes/family.h"

namespace boardtap::probes {
namespace {

// The kernel.function or module.function point that finds the same symbols.
Match find_symbols(lang::ProbePoint point, const Context& context) {
  auto& components = point.components;
  if (components.back().name == "function") components.push_back({"call"});
  if (components[1].name == "module") {
    components.erase(components.begin());
    return module_family().match(point, context);
  }
  components[0].name = "kernel";
  return kernel_function_family().match(point, context);
}

Match match(const lang::ProbePoint& point, const Context& context) {
  const auto function = std::ranges::find(point.components, "function", &lang::Component::name);
  const std::string& pattern = *function->text();
  if (pattern.find('@') != std::string::npos) {
    return no_match("kprobe.function takes a name with no source file",
                    {"kernel.function takes both"});
  }
  Match result = find_symbols(point, context);
  if (result.sites.empty()) return result;

  // A clone's arguments are not where int_arg() and its family look.
  std::string clone;
  std::erase_if(result.sites, [&](const Site& site) {
    const bool is_unasked =
        symbols::SymbolName(site.symbol).is_clone && pattern.find('.') == std::string::npos;
    if (is_unasked) clone = site.symbol;
    return is_unasked;
  });
  if (!clone.empty()) {
    const std::string why = fmt::format(
        "{} is a clone whose arguments the compiler has changed, and is probed only by that name",
        clone);
    if (result.sites.empty()) return no_match(fmt::format("no symbol '{}'", pattern), {why});
    if (pattern.find_first_of("*?[") == std::string::npos) result.warnings.push_back(why);
  }

  const std::string suffix = lang::suffix_of(point, function - point.components.begin() + 1);
  for (Site& site : result.sites) {
    if (!site.wire) continue;
    std::string& text = site.wire->point;
    const std::string module =
        text.starts_with("module") ? "." + text.substr(0, text.find(".function(")) : "";
    text =
        fmt::format("kprobe{}.function({}){}", module, lang::string_literal(site.symbol), suffix);
    site.symbol.clear();
  }
  return result;
}

}  // namespace

Family kprobe_family() {
  Family family{{}, match};
  for (const char* start : {"kprobe", "kprobe.module(string)"}) {
    for (const char* end : {"", ".call", ".return", ".return.maxactive(number)"}) {
      family.shapes.push_back(fmt::format("{}.function(string){}", start, end));
    }
  }
  return family;
}

}  // namespace boardtap::probes
