#include "compile/listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "probes/tracepoint.h"
#include "probes/user_place.h"

namespace boardtap::compile {
namespace {

using Words = std::vector<std::string>;

class VariableLister {
 public:
  VariableLister(symbols::Kernel& kernel, lang::Warnings& warnings)
      : kernel_(kernel), warnings_(warnings) {}

  // Such as "$count:size_t".
  Words of_site(const probes::Site& site) {
    if (!site.in_kernel()) return {};
    try {
      if (site.tracepoint) return of_tracepoint(*site.tracepoint);
      if (site.user && site.user->marker) {
        return of_marker(*site.user->marker, site.user->program->file().cpu());
      }
      const symbols::Scope scope = probes::scope_of(site, kernel_);
      std::vector<symbols::Variable> variables = scope.parameters();
      if (const auto result = scope.result(); result && site.is_return()) {
        variables.insert(variables.begin(), *result);
      }
      for (const symbols::Variable& local : scope.locals()) variables.push_back(local);
      Words words;
      for (const symbols::Variable& variable : variables) {
        if (!variable.located) continue;
        words.push_back(fmt::format("${}:{}", variable.name, variable.type.name()));
      }
      return words;
    } catch (const symbols::Unreadable& why) {
      if (why.reason() == symbols::Unreadable::Reason::NoDebugInfo) explain(why);
      return {};
    }
  }

  // An alias offers only what all its sites have.
  Words of_alias(const lang::ListedPoint& alias, const SiteLookup& sites) {
    std::optional<Words> shared;
    for (const lang::SiteId id : alias.sites) {
      const Words here = of_site(sites(id));
      if (!shared) shared = here;
      std::erase_if(*shared, [&](const auto& word) { return std::ranges::count(here, word) == 0; });
    }
    Words words;
    for (const lang::Local& local : alias.variables) {
      words.push_back(local.name + (local.type == wire::Type::String ? ":string" : ":long"));
    }
    if (shared) words.insert(words.end(), shared->begin(), shared->end());
    return words;
  }

 private:
  static Words of_marker(const symbols::Marker& marker, const arch::Architecture& cpu) {
    Words words;
    for (size_t i = 0; i < marker.arguments.size(); ++i) {
      if (symbols::marker_argument(marker.arguments[i], cpu))
        words.push_back(fmt::format("$arg{}:long", i + 1));
    }
    return words;
  }

  static Words of_tracepoint(probes::Tracepoint& tracepoint) {
    Words words;
    for (const symbols::Variable& argument : tracepoint.variables().arguments) {
      words.push_back(fmt::format("${}:{}", argument.name, argument.type.name()));
    }
    for (const symbols::EventField& field : tracepoint.variables().fields) {
      words.push_back(fmt::format("${}:{}", field.name, field.type));
    }
    return words;
  }

  void explain(const symbols::Unreadable& why) {
    if (lacks_debug_info_) return;
    lacks_debug_info_ = true;
    warnings_.emplace_back(lang::Location(), fmt::format("$variables are left out: {}", why.what()),
                           why.notes());
  }

  symbols::Kernel& kernel_;
  lang::Warnings& warnings_;
  bool lacks_debug_info_ = false;
};

std::string line(std::string name, const Words& variables) {
  for (const std::string& variable : variables) name += " " + variable;
  return printable(name) + "\n";
}

}  // namespace

std::string format_listing(const std::vector<lang::ListedPoint>& points, bool with_variables,
                           const SiteLookup& sites, symbols::Kernel& kernel,
                           lang::Warnings& warnings) {
  VariableLister lister(kernel, warnings);
  std::set<std::string> lines;
  for (const lang::ListedPoint& point : points) {
    if (!point.alias.empty()) {
      lines.insert(line(point.alias, with_variables ? lister.of_alias(point, sites) : Words()));
      continue;
    }
    for (const lang::SiteId id : point.sites) {
      const probes::Site& site = sites(id);
      // First, since it may fetch the vmlinux that gives the point its file and line.
      const Words variables = with_variables ? lister.of_site(site) : Words();
      lines.insert(line(probes::full_point(site, kernel), variables));
    }
  }
  std::string text;
  for (const std::string& each : lines) text += each;
  return text;
}

}  // namespace boardtap::compile
