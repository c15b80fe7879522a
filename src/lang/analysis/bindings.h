// Joins the routes whose sites can share a handler, and gives that the variables that it uses.
#pragma once

#include <functional>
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
  using Parse = std::function<Expr(const std::string& code)>;

  Binder(const Declarations& declarations, PointResolver& resolver, Parse parse)
      : declarations_(declarations), resolver_(resolver), parse_(std::move(parse)) {}

  std::vector<BoundRoute> for_probe(std::vector<Route> routes, const syntax::Probe& probe,
                                    const syntax::File& file) const;
  // Each route by itself, with all its variables in the prelude.
  std::vector<BoundRoute> for_listing(std::vector<Route> routes) const;

 private:
  const Declarations& declarations_;
  PointResolver& resolver_;
  Parse parse_;
};

}  // namespace boardtap::lang
