// A probe point, such as kernel.function("vfs_read").return, and the interface that finds its
// sites.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lang/source.h"

namespace boardtap::lang {

struct Component {
  std::string name;
  std::variant<std::monostate, int64_t, std::string> argument;

  const int64_t* number() const { return std::get_if<int64_t>(&argument); }
  const std::string* text() const { return std::get_if<std::string>(&argument); }
  bool operator==(const Component&) const = default;
};

struct ProbePoint {
  std::vector<Component> components;
  Location location;
};

// As a script would write it: timer.ms(10)
std::string to_string(const ProbePoint& point);

// The components from `first` on, each after its dot: .return.maxactive(8)
std::string suffix_of(const ProbePoint& point, size_t first);
// With each argument replaced by its kind: timer.ms(number), kernel.function(string).return
std::string shape_of(const ProbePoint& point);

// `text` as a string literal, with its quotes.
std::string string_literal(std::string_view text);

// Only the resolver knows what a site is.
using SiteId = uint32_t;

struct Resolution {
  std::vector<SiteId> sites;
  // Why there are no sites. Leave it empty for a shape that no family knows, and the front end
  // suggests near shapes and aliases.
  std::string message;
  std::vector<std::string> notes;
  bool is_shared = false;  // The sites must go through PointResolver::share().
};

// A variable that a built-in point gives its handler.
struct Binding {
  std::string name;     // "fd", or "$fd"
  std::string code;     // An expression, as the shipped library would write it.
  bool yields = false;  // To a global of its name, or a local that the handler sets.
};

// Many sites as one, so that one handler serves them all.
struct SharedSite {
  SiteId site = 0;
  std::vector<Binding> bindings;
};

class PointResolver {
 public:
  virtual ~PointResolver() = default;

  // `point` is no alias and has no wildcard in a component's name, though an argument may hold one.
  // A Failure thrown from here stops the script even if the point is optional.
  virtual Resolution resolve(const ProbePoint& point) = 0;

  // Every built-in point, as shape_of() writes it. Wildcards in names are matched against these.
  virtual std::vector<std::string> shapes() const = 0;

  // Joins the sites that agree on the variables `names`, or on all if that is null.
  virtual std::vector<SharedSite> share(const std::vector<SiteId>& /*sites*/,
                                        const std::vector<std::string>* /*names*/,
                                        const Location& /*point*/) {
    return {};
  }
};

}  // namespace boardtap::lang
