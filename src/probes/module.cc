// module("NAME") in the place of kernel, before .function or .statement.
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <iterator>

#include "probes/family.h"
#include "probes/missing_function.h"
#include "symbols/dwarf/source_pattern.h"
#include "symbols/kernel/modules.h"

namespace boardtap::probes {
namespace {

constexpr std::string_view kKernel = "kernel";

Match match_in(symbols::Module& module, const lang::ProbePoint& point, const Context& context) {
  lang::ProbePoint inner = point;
  inner.components[0] = {std::string(kKernel)};
  const Family family =
      point.components[1].name == "function" ? kernel_function_family() : kernel_statement_family();
  Match result = family.match(inner, {module.kernel(), context.options, module.name()});
  for (Site& site : result.sites) {
    if (!site.wire) continue;
    site.wire->point.replace(0, kKernel.size(),
                             fmt::format("module({})", lang::string_literal(module.name())));
  }
  if (result.sites.empty() && !result.names_module) {
    result.message.insert(0, "in the module " + module.name() + ", ");
  }
  return result;
}

Match match_all(std::string pattern, const lang::ProbePoint& point, const Context& context) {
  std::ranges::replace(pattern, '-', '_');
  symbols::Modules& modules = context.kernel.modules();
  Match result;
  std::vector<std::string> reasons;
  for (const std::string& name : modules.names()) {
    if (fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
    Match found;
    try {
      found = match_in(modules.get(name), point, context);
    } catch (const symbols::Unreadable& cause) {
      found = no_match(cause.what());
      result.warnings.push_back(fmt::format("{} is left out: {}", name, cause.what()));
    }
    if (found.sites.empty() && reasons.empty()) reasons.push_back(found.message);
    std::ranges::move(found.sites, std::back_inserter(result.sites));
    std::ranges::move(found.warnings, std::back_inserter(result.warnings));
  }
  if (!result.sites.empty()) return result;
  const std::string shown = lang::string_literal(pattern);
  if (!reasons.empty()) return no_match("no module that matches " + shown + " has it", reasons);
  return no_match(
      fmt::format("no {}module matches {}", context.kernel.has_board() ? "loaded " : "", shown));
}

Match match(const lang::ProbePoint& point, const Context& context) {
  if (context.kernel.identity().cpu == arch::Cpu::Other) return explain_no_kernel();
  const std::string& text = *point.components[0].text();
  if (symbols::has_wildcard(text)) return match_all(text, point, context);
  symbols::Module* module = nullptr;
  try {
    module = &context.kernel.modules().get(text);
  } catch (const symbols::Unreadable& cause) {
    return no_match(cause.what(), cause.notes());
  }
  return match_in(*module, point, context);
}

}  // namespace

Family module_family() {
  Family family{{}, match};
  for (const Family& inner : {kernel_function_family(), kernel_statement_family()}) {
    for (const std::string& shape : inner.shapes) {
      family.shapes.push_back("module(string)" + shape.substr(kKernel.size()));
    }
  }
  return family;
}

}  // namespace boardtap::probes
