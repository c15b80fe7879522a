// Follows probe points through wildcards and aliases to built-in points and their sites.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "lang/analysis/declarations.h"
#include "lang/probe_point.h"
#include "lang/syntax.h"

namespace boardtap::lang {

// One way from a point that a probe names to a built-in point.
struct Route {
  std::string name;  // The probe's point, with its wildcards filled in.
  ProbePoint point;
  std::vector<SiteId> sites;
  bool is_shared = false;  // As in Resolution.
  std::string process;     // The argument of process(...).begin and its kin. A number follows a #.
  // Both start from the probe. Each alias stands between two of the points.
  std::vector<Declared<syntax::Point>> points;
  std::vector<Declared<syntax::Alias>> aliases;
};

// One piece of a handler. The probe's own statements are at level 0, and its alias's at 1.
struct Piece {
  const Stmt* code;
  const syntax::File* file;
  size_t level;
};

// Both are in the order that the pieces run.
std::vector<Piece> prologues_of(const Route& route);
std::vector<Piece> pieces_of(const Route& route, const Stmt& body, const syntax::File& file);

class PointExpander {
 public:
  // With `is_listing`, an alias that a wildcard finds need not resolve.
  PointExpander(const Declarations& declarations, PointResolver& resolver, bool is_listing);

  std::vector<Route> expand(const syntax::Probe& probe, const syntax::File& file);

 private:
  using Suffix = std::span<const Component>;

  void follow_list(const std::vector<syntax::Point>& points, const syntax::File& file,
                   Suffix suffix, bool is_optional);
  void follow_exact(const ProbePoint& point, bool is_optional);
  bool follow_named_process(const ProbePoint& point, bool is_optional);
  void follow_wildcard(const ProbePoint& point, bool is_optional);
  void follow_alias(const AliasName& alias, Suffix suffix, bool is_optional);
  void resolve(const ProbePoint& point);

  bool matches(const std::string& pattern, const std::string& shape);
  void spend(size_t work);
  Location blamed() const;
  [[noreturn]] void fail_unresolved(const ProbePoint& point) const;

  const Declarations& declarations_;
  PointResolver& resolver_;
  bool is_listing_;
  std::vector<std::string> shapes_;
  Route route_;  // As far as it has been followed.
  std::vector<Route> found_;
  Resolution refusal_;  // The latest that gave a reason.
  size_t work_ = 0;
};

}  // namespace boardtap::lang
