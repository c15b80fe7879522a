// What the tables of a profile have in common.
#pragma once

#include <string>
#include <vector>

#include "report/profile/function_name.h"
#include "report/profile/profile.h"
#include "report/summary/table.h"

namespace boardtap::report {

// What was sampled in a function or on a line itself, and with all that it called.
struct Costs {
  Cost self;
  Cost total;
};

// The columns of the costs, and then `rest`.
std::vector<Column> with_cost_columns(const Measure& measure, const std::vector<Column>& rest);
std::vector<Cell> cost_cells(const Measure& measure, const Costs& costs);

// "name" or "name (inlined)"
std::string shown_name(const Function& function);
bool reaches(const Cost& cost, const Measure& measure, double percent);

// In JSON, an object for each measure and for each file whose symbols were missing.
void write_json_head(const Profile& profile, const Style& style, Output& out);

}  // namespace boardtap::report
