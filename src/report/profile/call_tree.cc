// The whole call tree, and the trees of a function's callers and callees.
#include "report/profile/call_tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/text.h"

namespace boardtap::report {
namespace {

constexpr double kUsualThreshold = 0.5;

enum class Direction : uint8_t { Whole, Callers, Callees };

CallTree grow(const Profile& profile, const Measure& measure, Direction direction,
              const std::vector<bool>& is_chosen) {
  CallTree tree;
  std::vector<uint32_t> path;
  std::vector<uint32_t> roots;
  for (const Tally& tally : measure.tallies) {
    profile.lines_of(tally.stack, path);
    for (uint32_t& each : path) each = profile.lines[each].function;
    if (direction != Direction::Callers) std::ranges::reverse(path);
    const size_t innermost = direction == Direction::Callers ? 0 : path.size() - 1;
    roots.clear();
    for (size_t start = 0; start < (direction == Direction::Whole ? 1 : path.size()); ++start) {
      if (!is_chosen[path[start]] || std::ranges::count(roots, path[start]) != 0) continue;
      roots.push_back(path[start]);
      uint32_t node = kNone;
      for (size_t at = start; at < path.size(); ++at) {
        node = tree.child(node, path[at]);
        Costs& costs = tree.nodes[node].costs;
        costs.total += tally.cost;
        // Among callers, self is that of the root, reached by this path.
        if ((direction == Direction::Callers ? start : at) == innermost) costs.self += tally.cost;
      }
    }
  }
  return tree;
}

void write_tree(const Profile& profile, const Measure& measure, const CallTree& tree,
                const std::string& heading, const Style& style, Output& out) {
  const double threshold = style.profile.threshold.value_or(style.json ? 0 : kUsualThreshold);
  std::vector<uint32_t> kept;
  for (uint32_t at = 0; at < tree.nodes.size(); ++at) {
    const CallTree::Node& node = tree.nodes[at];
    if (node.parent == kNone || reaches(node.costs.total, measure, threshold)) kept.push_back(at);
  }
  const auto parent_of = [&](uint32_t at) { return tree.nodes[at].parent; };
  std::ranges::stable_sort(kept, {}, [&](uint32_t at) {
    return std::pair(parent_of(at), tree.nodes[at].costs.total.weight);
  });

  Table table(
      "call", profile.describe(measure) + "\n" + heading,
      with_cost_columns(measure,
                        {{"image", "IMAGE"}, {"", "SYMBOL"}, {"depth"}, {"symbol"}, {"inlined"}}));
  std::vector<std::pair<uint32_t, size_t>> waiting;  // With their depths, the largest last.
  const auto wait_for_children = [&](uint32_t parent, size_t depth) {
    for (auto at = std::ranges::lower_bound(kept, parent, {}, parent_of);
         at != kept.end() && parent_of(*at) == parent; ++at) {
      waiting.emplace_back(*at, depth);
    }
  };
  for (wait_for_children(kNone, 0); !waiting.empty();) {
    const auto [index, depth] = waiting.back();
    waiting.pop_back();
    const Function& function = profile.functions[tree.nodes[index].function];
    table.add(
        cost_cells(measure, tree.nodes[index].costs),
        {Cell::words(profile.image_name(function)),
         style.json ? Cell{} : Cell::words(std::string(2 * depth, ' ') + shown_name(function)),
         Cell::count(depth), Cell::words(function.name), Cell::flag(function.is_inlined)});
    wait_for_children(index, depth + 1);
  }
  if (kept.size() < tree.nodes.size()) {
    table.note(fmt::format("Paths under {}% are left out: --threshold 0 shows all", threshold));
  }
  table.write(style, out);
}

void write_trees(const Source& source, const Style& style, Output& out, Direction direction,
                 std::string_view option, const std::string& heading) {
  const Profile profile(source, false);
  profile.need_stacks(option);
  const std::vector<bool> is_chosen = direction == Direction::Whole
                                          ? std::vector(profile.functions.size(), true)
                                          : profile.functions_named(style.profile.function);
  write_json_head(profile, style, out);
  for (const Measure& measure : profile.measures) {
    write_tree(profile, measure, grow(profile, measure, direction, is_chosen), heading, style, out);
  }
}

}  // namespace

void write_call_tree(const Source& source, const Style& style, Output& out) {
  write_trees(source, style, out, Direction::Whole, "--tree", "Under each function, its callees");
}

void write_callers(const Source& source, const Style& style, Output& out) {
  write_trees(source, style, out, Direction::Callers, "--callers",
              "The callers of " + printable(style.profile.function) + ", and under each, its own");
}

void write_callees(const Source& source, const Style& style, Output& out) {
  write_trees(source, style, out, Direction::Callees, "--callees",
              "The callees of " + printable(style.profile.function) + ", and under each, its own");
}

}  // namespace boardtap::report
