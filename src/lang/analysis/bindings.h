// Joins the routes whose sites can share a handler, and gives that the variables that it uses.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lang/analysis/declarations.h"
#include "lang/analysis/points.h"

namespace boardtap::lang {

// The variables of one handler.
struct Bindings {
  std::vector<Stmt> prelude;  // Assignments that come before its code.
  // These stand in for their names. So a handler that filters first reads nothing of other hits.
  std::map<std::string, Expr> in_place;
  std::map<std::string, Expr> all;

  Stmt applied(Stmt code) const;
};

struct BoundRoute {
  Route route;
  Bindings bindings;
};

class Binder {
 public:
  Binder(const Declarations& declarations, PointResolver& resolver, const Options& options,
         Sources& sources)
      : declarations_(declarations), resolver_(resolver), options_(options), sources_(sources) {}

  std::vector<BoundRoute> for_probe(std::vector<Route> routes, const syntax::Probe& probe,
                                    const syntax::File& file) const;
  // Each route by itself, with all its variables in the prelude.
  std::vector<BoundRoute> for_listing(std::vector<Route> routes) const;

 private:
  void bind(const Binding& binding, bool in_place, Bindings& bindings) const;

  const Declarations& declarations_;
  PointResolver& resolver_;
  const Options& options_;
  Sources& sources_;
};

}  // namespace boardtap::lang
