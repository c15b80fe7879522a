// The second half of the front end: from syntax trees to a typed program, or to a list of points.
#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "lang/analysis/arguments.h"
#include "lang/analysis/declarations.h"
#include "lang/analysis/link.h"
#include "lang/analysis/points.h"
#include "lang/analysis/uses.h"
#include "lang/front_end.h"
#include "lang/parse.h"
#include "lang/passes/passes.h"

namespace boardtap::lang {
namespace {

constexpr Pass* kPasses[] = {
    check_probes,          // The script has a handler.
    check_assignments,     // Warns of variables that are never assigned.
    eliminate_dead_code,   // Drops statements whose results are never read.
    remove_unused,         // Drops functions and variables that no handler reaches.
    classify_globals,      // Scalar or array, value or statistic.
    infer_types,           // Number or string.
    check_foreach,         // No array changes inside a foreach over it.
    check_regexes,         // Each regular expression compiles.
    complete_globals,      // Capacities, histograms and -G.
    print_unread_globals,  // Adds end handlers for globals that are only written.
};

// -l and -L need only the types of the aliases' variables.
constexpr Pass* kListingPasses[] = {classify_globals, infer_types};

// Names that start with __ are the library's own business.
std::vector<Local> assigned_locals(const Body& body) {
  std::vector<bool> is_assigned(body.locals.size());
  each_use(body.code, [&](const Expr& variable, Access access) {
    if (variable.kind == ExprKind::Local && access != Access::Read) {
      is_assigned[variable.index] = true;
    }
  });
  std::vector<Local> locals;
  for (size_t index = 0; index < body.locals.size(); ++index) {
    const Local& local = body.locals[index];
    if (is_assigned[index] && !local.name.starts_with("__")) {
      locals.push_back({local.name, local.type});
    }
  }
  return locals;
}

// An alias offers only the variables that it sets by every route.
void merge(ListedPoint& listed, const ListedPoint& other) {
  listed.sites.insert(listed.sites.end(), other.sites.begin(), other.sites.end());
  std::erase_if(listed.variables, [&](const Local& local) {
    return std::ranges::find(other.variables, local.name, &Local::name) == other.variables.end();
  });
}

}  // namespace

Program analyze(Source script, const Options& options, PointResolver& resolver,
                Warnings& warnings) {
  const auto sources = std::make_shared<Sources>();
  Parsed parsed = parse(std::move(script), options, *sources, warnings);
  parsed.library.push_back(arguments_file(options.arguments, *sources));
  const Declarations declarations(parsed);
  PointExpander expander(declarations, resolver, false);
  Program program =
      link_script(declarations, expander, Binder(declarations, resolver, options, *sources));
  program.sources = sources;
  Warner warner(warnings);
  for (Pass* pass : kPasses) pass(program, {options, declarations, resolver, warner});
  return program;
}

std::vector<ListedPoint> list_points(const std::string& points, const Options& options,
                                     PointResolver& resolver) {
  Sources sources;
  Parsed parsed = parse_points(points, options, sources);
  parsed.library.push_back(arguments_file(options.arguments, sources));
  const Declarations declarations(parsed);
  const std::vector<BoundRoute> routes =
      Binder(declarations, resolver, options, sources)
          .for_listing(PointExpander(declarations, resolver, true)
                           .expand(parsed.script.probes.at(0), parsed.script));
  Program program = link_prologues(declarations, routes);
  Warnings none;
  Warner warner(none);
  for (Pass* pass : kListingPasses) pass(program, {options, declarations, resolver, warner});

  std::vector<ListedPoint> listed;
  std::map<std::string, size_t> aliases;
  for (size_t index = 0; index < routes.size(); ++index) {
    const Route& route = routes[index].route;
    const bool is_plain = route.aliases.empty() && !route.is_shared;
    ListedPoint point{is_plain ? "" : route.name, route.sites,
                      assigned_locals(program.handlers[index].body)};
    if (is_plain || aliases.emplace(route.name, listed.size()).second) {
      listed.push_back(std::move(point));
    } else {
      merge(listed[aliases[route.name]], point);
    }
  }
  return listed;
}

}  // namespace boardtap::lang
