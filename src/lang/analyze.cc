// The second half of the front end: from syntax trees to a typed program, or to a list of points.
#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "lang/analysis/arguments.h"
#include "lang/analysis/declarations.h"
#include "lang/analysis/gather.h"
#include "lang/analysis/passes.h"
#include "lang/analysis/points.h"
#include "lang/analysis/uses.h"
#include "lang/front_end.h"
#include "lang/parse.h"

namespace boardtap::lang {
namespace {

void require_handlers(const Program& program, const syntax::File& script) {
  if (!program.handlers.empty()) return;
  if (script.probes.empty()) {
    throw ScriptError({}, "the script has no probes",
                      {R"(it needs at least one, such as: probe begin { println("hello") })"});
  }
  throw ScriptError(script.probes[0].points[0].point.location,
                    "none of the script's probe points exists",
                    {"remove the ? or ! after a point to see why"});
}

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

Binder binder_for(const Declarations& declarations, PointResolver& resolver, const Options& options,
                  Sources& sources) {
  return {declarations, resolver, [&options, &sources](const std::string& code) {
            return parse_shipped_expression(code, options, sources);
          }};
}

}  // namespace

Program analyze(Source script, const Options& options, PointResolver& resolver,
                Warnings& warnings) {
  const auto sources = std::make_shared<Sources>();
  Parsed parsed = parse(std::move(script), options, *sources, warnings);
  parsed.library.push_back(arguments_file(options.arguments, *sources));
  const Declarations declarations(parsed);
  PointExpander expander(declarations, resolver, false);
  Warner warner(warnings);

  Program program =
      gather_script(declarations, expander, binder_for(declarations, resolver, options, *sources));
  program.sources = sources;
  require_handlers(program, parsed.script);
  check_assignments(program, options, warner);
  program = prune(elide(std::move(program), warner));
  program = infer_types(std::move(program));
  check_walks(program);
  check_patterns(program);
  program = describe_globals(std::move(program), declarations, options);
  return print_unread(std::move(program), resolver);
}

std::vector<ListedPoint> list_points(const std::string& points, const Options& options,
                                     PointResolver& resolver) {
  Sources sources;
  Parsed parsed = parse_points(points, options, sources);
  parsed.library.push_back(arguments_file(options.arguments, sources));
  const Declarations declarations(parsed);
  const std::vector<BoundRoute> routes =
      binder_for(declarations, resolver, options, sources)
          .for_listing(PointExpander(declarations, resolver, true)
                           .expand(parsed.script.probes.at(0), parsed.script));
  const Program program = infer_types(gather_prologues(declarations, routes));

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
