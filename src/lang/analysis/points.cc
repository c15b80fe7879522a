#include "lang/analysis/points.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/near_names.h"
#include "base/parse.h"
#include "lang/diagnostic.h"

namespace boardtap::lang {
namespace {

constexpr size_t kMaxAliasDepth = 64;
// Work is counted in characters handled. This allows some 40,000 points.
constexpr size_t kMaxWork = 100'000'000;
constexpr size_t kWorkOfPoint = 1000;

using Arguments = std::vector<decltype(Component::argument)>;

bool has_wildcard(const ProbePoint& point) {
  return std::ranges::any_of(point.components, [](const Component& component) {
    return component.name.find('*') != std::string::npos;
  });
}

ProbePoint joined(ProbePoint point, std::span<const Component> suffix) {
  point.components.insert(point.components.end(), suffix.begin(), suffix.end());
  return point;
}

ProbePoint prefix_of(const ProbePoint& point, size_t size) {
  return joined({}, std::span(point.components).first(size));
}

Arguments arguments_of(const ProbePoint& point) {
  Arguments arguments;
  for (const Component& component : point.components) {
    if (component.argument.index() != 0) arguments.push_back(component.argument);
  }
  return arguments;
}

ProbePoint point_of_shape(std::string_view shape, const Arguments& arguments) {
  ProbePoint point;
  auto argument = arguments.begin();
  while (!shape.empty()) {
    const std::string_view text = take_until(shape, '.');
    point.components.push_back({std::string(text.substr(0, text.find('(')))});
    if (text.ends_with(')')) point.components.back().argument = *argument++;
  }
  return point;
}

}  // namespace

std::vector<Piece> prologues_of(const Route& route) {
  std::vector<Piece> pieces;
  for (size_t level = route.aliases.size(); level > 0; --level) {
    const Declared<syntax::Alias>& alias = route.aliases[level - 1];
    pieces.push_back({&alias.item->prologue, alias.file, level});
  }
  return pieces;
}

std::vector<Piece> pieces_of(const Route& route, const Stmt& body, const syntax::File& file) {
  std::vector<Piece> pieces = prologues_of(route);
  pieces.push_back({&body, &file, 0});
  size_t level = 0;
  for (const Declared<syntax::Alias>& alias : route.aliases) {
    pieces.push_back({&alias.item->epilogue, alias.file, ++level});
  }
  return pieces;
}

PointExpander::PointExpander(const Declarations& declarations, PointResolver& resolver,
                             bool is_listing)
    : declarations_(declarations),
      resolver_(resolver),
      is_listing_(is_listing),
      shapes_(resolver.shapes()) {}

std::vector<Route> PointExpander::expand(const syntax::Probe& probe, const syntax::File& file) {
  follow_list(probe.points, file, {}, false);
  return std::exchange(found_, {});
}

void PointExpander::follow_list(const std::vector<syntax::Point>& points, const syntax::File& file,
                                Suffix suffix, bool is_optional) {
  using Need = syntax::Point::Need;
  for (const syntax::Point& written : points) {
    route_.points.push_back({&written, &file});
    const ProbePoint point = joined(written.point, suffix);
    spend(kWorkOfPoint + to_string(point).size());
    const bool may_fail = is_optional || written.need != Need::Required;
    if (!may_fail) refusal_ = {};
    const size_t before = found_.size();
    if (has_wildcard(point)) {
      follow_wildcard(point, may_fail);
    } else {
      follow_exact(point, may_fail);
    }
    const bool is_resolved = found_.size() > before;
    if (!is_resolved && !may_fail) fail_unresolved(point);
    route_.points.pop_back();
    if (is_resolved && written.need == Need::Sufficient) return;
  }
}

// The longest alias that starts the point takes the rest as a suffix.
void PointExpander::follow_exact(const ProbePoint& point, bool is_optional) {
  const bool is_built_in = std::ranges::find(shapes_, shape_of(point)) != shapes_.end();
  if (!is_built_in && follow_named_process(point, is_optional)) return;
  const size_t shortest = is_built_in ? point.components.size() : 1;
  bool is_alias = false;
  for (size_t size = point.components.size(); size >= shortest && !is_alias; --size) {
    const std::string name = to_string(prefix_of(point, size));
    spend(name.size() * 10);
    const auto alias = declarations_.aliases().find(name);
    is_alias = alias != declarations_.aliases().end();
    if (is_alias) follow_alias(alias->second, Suffix(point.components).subspan(size), is_optional);
  }
  if (is_built_in || !is_alias) resolve(point);
}

// process(ARGUMENT).begin goes through the library's __named.begin, and so do its kin.
bool PointExpander::follow_named_process(const ProbePoint& point, bool is_optional) {
  const Component& first = point.components[0];
  if (first.name != "process" || first.argument.index() == 0) return false;
  const auto alias = declarations_.aliases().find(
      to_string(joined({{{"__named"}}}, Suffix(point.components).subspan(1))));
  if (alias == declarations_.aliases().end()) return false;
  const size_t before = found_.size();
  follow_alias(alias->second, {}, is_optional);
  for (Route& route : std::span(found_).subspan(before)) {
    if (route_.aliases.empty()) route.name = to_string(point);
    route.process = first.text() != nullptr ? *first.text() : fmt::format("#{}", *first.number());
  }
  return true;
}

void PointExpander::follow_wildcard(const ProbePoint& point, bool is_optional) {
  // An alias takes no suffix if the point has matched a longer name that starts with it.
  std::set<std::string> longer;
  const auto note_prefixes = [&](const ProbePoint& name) {
    for (size_t size = 1; size < name.components.size(); ++size) {
      spend(longer.insert(to_string(prefix_of(name, size))).first->size() * 10);
    }
  };
  for (size_t size = point.components.size(); size > 0; --size) {
    const ProbePoint prefix = prefix_of(point, size);
    const std::string pattern = shape_of(prefix);
    const Arguments arguments = arguments_of(prefix);
    const Suffix suffix = Suffix(point.components).subspan(size);
    spend(pattern.size() * 10);
    for (const auto& [name, alias] : declarations_.aliases()) {
      if (!matches(pattern, alias.shape) || arguments_of(*alias.name) != arguments) continue;
      if (!suffix.empty() && longer.contains(name)) continue;
      note_prefixes(*alias.name);
      follow_alias(alias, suffix, is_optional || is_listing_ || !suffix.empty());
    }
    if (!suffix.empty()) continue;
    for (const std::string& shape : shapes_) {
      if (!matches(pattern, shape)) continue;
      const ProbePoint built_in = point_of_shape(shape, arguments);
      note_prefixes(built_in);
      resolve(built_in);
    }
  }
}

void PointExpander::follow_alias(const AliasName& alias, Suffix suffix, bool is_optional) {
  if (route_.aliases.empty()) route_.name = to_string(joined(*alias.name, suffix));
  if (route_.aliases.size() == kMaxAliasDepth) {
    throw ScriptError(blamed(), fmt::format("probe aliases nest over {} deep", kMaxAliasDepth));
  }
  for (const Declared<syntax::Alias>& definition : alias.definitions) {
    if (std::ranges::find(route_.aliases, definition) != route_.aliases.end()) {
      throw ScriptError(
          route_.points.back().item->point.location,
          fmt::format("the alias {} is defined by itself", in_quotes(to_string(*alias.name))),
          {note_at(definition.item->names[0].location, "this point leads back to here")});
    }
    route_.aliases.push_back(definition);
    follow_list(definition.item->points, *definition.file, suffix, is_optional);
    route_.aliases.pop_back();
  }
}

void PointExpander::resolve(const ProbePoint& point) {
  if (route_.aliases.empty()) route_.name = to_string(point);
  route_.point = {point.components, blamed()};
  Resolution resolution = resolver_.resolve(route_.point);
  spend(kWorkOfPoint + route_.name.size() + resolution.sites.size());
  if (!resolution.sites.empty()) {
    found_.push_back(route_);
    found_.back().is_shared = resolution.is_shared;
    found_.back().sites = std::move(resolution.sites);
  } else if (!resolution.message.empty()) {
    refusal_ = std::move(resolution);
  }
}

// A * stays within a name and ** crosses dots. Neither stands for an argument.
bool PointExpander::matches(const std::string& pattern, const std::string& shape) {
  // Whether the pattern so far matches the first i characters.
  std::vector<char> reached(shape.size() + 1);
  reached[0] = 1;
  for (size_t at = 0; at < pattern.size(); ++at) {
    spend(shape.size() + 10);
    if (pattern[at] == '*') {
      const bool crosses_dots = at > 0 && pattern[at - 1] == '*';
      for (size_t i = 0; i < shape.size(); ++i) {
        if (reached[i] && shape[i] != '(' && (crosses_dots || shape[i] != '.')) reached[i + 1] = 1;
      }
      continue;
    }
    for (size_t i = shape.size(); i > 0; --i) {
      reached[i] = reached[i - 1] && shape[i - 1] == pattern[at] ? 1 : 0;
    }
    reached[0] = 0;
    if (std::ranges::find(reached, 1) == reached.end()) return false;
  }
  return reached.back() != 0;
}

void PointExpander::spend(size_t work) {
  work_ += work;
  if (work_ <= kMaxWork) return;
  throw ScriptError(route_.points[0].item->point.location,
                    "the script's wildcards and aliases expand to too many probe points",
                    {"a wildcard inside an argument, as in kernel.function(\"vfs_*\"), counts as "
                     "one point"});
}

// The innermost point that the user wrote.
Location PointExpander::blamed() const {
  Location location = route_.points[0].item->point.location;
  for (const auto& step : route_.points) {
    if (!step.item->point.location.in_library()) location = step.item->point.location;
  }
  return location;
}

void PointExpander::fail_unresolved(const ProbePoint& point) const {
  const std::string text = to_string(point);
  const ProbePoint& named = route_.points[0].item->point;
  std::string message = refusal_.message;
  std::vector<std::string> notes = refusal_.notes;
  if (message.empty() && declarations_.aliases().contains(text)) {
    message = fmt::format("none of the points of the alias {} exists", in_quotes(text));
  } else if (message.empty()) {
    // If a suffix is what went wrong, the name to correct is the one that it was written on.
    const bool has_suffix =
        point.components.size() > route_.points.back().item->point.components.size();
    const ProbePoint& wrong = has_suffix ? named : point;
    message =
        fmt::format("{} {}", has_wildcard(wrong) ? "no probe point matches" : "no probe point",
                    in_quotes(to_string(wrong)));
    NearNames near(shape_of(wrong));
    for (const std::string& shape : shapes_) near.consider(shape);
    for (const auto& entry : declarations_.aliases()) near.consider(entry.first);
    notes = did_you_mean(near.best());
  }
  if (!route_.aliases.empty()) {
    notes.push_back(fmt::format("{} stands for {}", in_quotes(route_.name), in_quotes(text)));
  }
  throw ScriptError(blamed(), std::move(message), std::move(notes));
}

}  // namespace boardtap::lang
