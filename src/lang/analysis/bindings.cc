#include "lang/analysis/bindings.h"

#include <algorithm>
#include <utility>

#include "lang/analysis/build.h"
#include "lang/analysis/uses.h"
#include "lang/analysis/visit.h"

namespace boardtap::lang {
namespace {

struct Use {
  int reads = 0;  // One in a loop counts as two.
  bool is_written = false;
  const Stmt* first = nullptr;
  bool is_read_first = false;  // In the first statement that names it.
};

using Uses = std::map<std::string, Use>;

bool is_plain_name(const Expr& expr) { return expr.kind == ExprKind::Name && expr.args.empty(); }

void add_uses(const Stmt& stmt, bool in_loop, Uses& uses) {
  in_loop |= stmt.is(StmtKind::Loop, StmtKind::Foreach);
  each_own_use(stmt, [&](const Expr& variable, Access access) {
    if (!is_plain_name(variable)) return;
    Use& use = uses[variable.text];
    use.reads += in_loop ? 2 : 1;
    use.is_written |= access != Access::Read;
    if (use.first == nullptr) use.first = &stmt;
    use.is_read_first |= use.first == &stmt && access == Access::Read;
  });
  each_own_expr(stmt, [&](const Expr& expr) {
    if (expr.kind == ExprKind::Context) uses[expr.text].reads = 1;
  });
  for (const Stmt& part : stmt.body) add_uses(part, in_loop, uses);
}

std::vector<const syntax::Point*> conditions_of(const Route& route) {
  std::vector<const syntax::Point*> conditions;
  for (const Declared<syntax::Point>& point : route.points) {
    if (!point.item->condition.is_any()) conditions.push_back(point.item);
  }
  return conditions;
}

std::vector<Route> joined(std::vector<Route> routes) {
  std::vector<Route> kept;
  for (Route& route : routes) {
    const auto same = std::ranges::find_if(kept, [&](const Route& other) {
      return route.is_shared && other.is_shared && other.aliases == route.aliases &&
             (route.aliases.empty() || other.name == route.name) &&
             conditions_of(other) == conditions_of(route);
    });
    if (same == kept.end()) {
      kept.push_back(std::move(route));
    } else {
      same->sites.insert(same->sites.end(), route.sites.begin(), route.sites.end());
    }
  }
  return kept;
}

void substitute(Expr& expr, const Bindings& bindings, bool at_entry) {
  const bool asks = expr.is(ExprKind::Defined, ExprKind::ChooseDefined, ExprKind::ProbeWrite);
  // An argument is the same at both ends, and need not be saved.
  if (expr.kind == ExprKind::Entry && expr.args[0].kind == ExprKind::Context &&
      bindings.all.contains(expr.args[0].text)) {
    expr = Expr(expr.args[0]);
  }
  const auto& known = at_entry ? bindings.all : bindings.in_place;
  const bool is_variable = is_plain_name(expr) || expr.kind == ExprKind::Context;
  if (const auto found = is_variable ? known.find(expr.text) : known.end(); found != known.end()) {
    const Expr& value = found->second;
    expr = at_entry && value.kind == ExprKind::Entry ? value.args[0] : value;
    return;
  }
  for (Expr& arg : expr.args) {
    if (asks && &arg == expr.args.data() && is_plain_name(arg)) continue;
    substitute(arg, bindings, at_entry || expr.kind == ExprKind::Entry);
  }
}

}  // namespace

Stmt Bindings::applied(Stmt code) const {
  if (all.empty()) return code;
  each_stmt(code, [&](Stmt& stmt) {
    for (Expr& expr : stmt.exprs) substitute(expr, *this, false);
  });
  return code;
}

void Binder::bind(const Binding& binding, bool in_place, Bindings& bindings) const {
  const Expr& value = bindings.all[binding.name] =
      parse_shipped_expression(binding.code, options_, sources_);
  if (in_place) {
    bindings.in_place[binding.name] = value;
  } else {
    bindings.prelude.push_back(build::assign(
        {.kind = ExprKind::Name, .text = binding.name, .location = value.location}, value));
  }
}

std::vector<BoundRoute> Binder::for_probe(std::vector<Route> routes, const syntax::Probe& probe,
                                          const syntax::File& file) const {
  std::vector<BoundRoute> bound;
  if (std::ranges::any_of(routes, &Route::is_shared)) routes = joined(std::move(routes));
  for (Route& route : routes) {
    if (!route.is_shared) {
      bound.push_back({std::move(route)});
      continue;
    }
    Uses uses;
    for (const Piece& piece : pieces_of(route, probe.body, file))
      add_uses(*piece.code, false, uses);
    std::vector<std::string> names;
    for (const auto& use : uses) names.push_back(use.first);
    for (const SharedSite& shared : resolver_.share(route.sites, &names, route.point.location)) {
      BoundRoute& added = bound.emplace_back(BoundRoute{route});
      added.route.sites = {shared.site};
      for (const Binding& binding : shared.bindings) {
        const Use& use = uses.at(binding.name);
        const bool is_global = declarations_.global(binding.name, file, false).item != nullptr;
        // SystemTap would overwrite a counter named `count` before each step of it.
        if (is_global && use.is_written) continue;
        if (binding.yields && (is_global || (use.is_written && !use.is_read_first))) continue;
        bind(binding, use.reads == 1 && !use.is_written && !is_global, added.bindings);
      }
    }
  }
  return bound;
}

std::vector<BoundRoute> Binder::for_listing(std::vector<Route> routes) const {
  std::vector<BoundRoute> bound;
  for (Route& route : routes) {
    if (!route.is_shared) {
      bound.push_back({std::move(route)});
      continue;
    }
    for (const SharedSite& shared : resolver_.share(route.sites, nullptr, route.point.location)) {
      BoundRoute& added = bound.emplace_back(BoundRoute{route});
      for (const Binding& binding : shared.bindings) {
        bind(binding, binding.name.starts_with('$'), added.bindings);
      }
    }
  }
  return bound;
}

}  // namespace boardtap::lang
