#include "report/profile/cells.h"

namespace boardtap::report {

std::vector<Column> with_cost_columns(const Measure& measure, const std::vector<Column>& rest) {
  const bool is_off = measure.is_off_cpu;
  std::vector<Column> columns{{"off_cpu", ""},
                              {"self_percent", "SELF %"},
                              {"total_percent", "TOTAL %"},
                              {"self_samples", is_off ? "" : "SELF"},
                              {"total_samples", is_off ? "" : "TOTAL"},
                              {"self", is_off ? "SELF ms" : ""},
                              {"total", is_off ? "TOTAL ms" : ""}};
  columns.insert(columns.end(), rest.begin(), rest.end());
  return columns;
}

std::vector<Cell> cost_cells(const Measure& measure, const Costs& costs) {
  return {Cell::flag(measure.is_off_cpu),
          Cell::percent(costs.self.weight, measure.total.weight),
          Cell::percent(costs.total.weight, measure.total.weight),
          Cell::count(costs.self.samples),
          Cell::count(costs.total.samples),
          Cell::milliseconds(costs.self.weight),
          Cell::milliseconds(costs.total.weight)};
}

std::string shown_name(const Function& function) {
  return brief(function.name) + (function.is_inlined ? " (inlined)" : "");
}

bool reaches(const Cost& cost, const Measure& measure, double percent) {
  return 100 * static_cast<double>(cost.weight) >=
         percent * static_cast<double>(measure.total.weight);
}

void write_json_head(const Profile& profile, const Style& style, Output& out) {
  if (!style.json) return;
  Table totals("total", "",
               {{"off_cpu"}, {"event"}, {"unit"}, {"samples"}, {"total"}, {"cut"}, {"lost"}});
  for (const Measure& measure : profile.measures) {
    totals.add({Cell::flag(measure.is_off_cpu), Cell::words(measure.name),
                Cell::words(measure.is_time ? "nanoseconds" : "events"),
                Cell::count(measure.total.samples), Cell::count(measure.total.weight),
                Cell::count(measure.cut.samples), Cell::count(profile.lost)});
  }
  totals.write(style, out);
  Table missing("missing", "", {{"what"}, {"image"}, {"path"}, {"build_id"}});
  for (const Profile::Missing& each : profile.missing) {
    const NamedImage& image = profile.images[each.image];
    missing.add({Cell::words(each.what), Cell::words(image.name), Cell::words(image.recorded.path),
                 Cell::words(image.recorded.build_id)});
  }
  missing.write(style, out);
}

}  // namespace boardtap::report
