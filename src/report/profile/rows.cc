// A profile as a table, by process, image, symbol or line, and the difference of two such tables.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "base/failure.h"
#include "report/profile/cells.h"

namespace boardtap::report {
namespace {

constexpr double kUsualThreshold = 0.1;

// What tells rows apart.
struct Keys {
  explicit Keys(const Style& style) {
    const std::pair<std::string_view, bool*> known[] = {
        {"command", &command}, {"process", &process}, {"thread", &thread},  {"image", &image},
        {"symbol", &symbol},   {"line", &line},       {"address", &address}};
    for (const std::string& key : listed_values(style.profile.keys)) {
      const auto found = std::ranges::find(known, key, [](const auto& each) { return each.first; });
      if (found == std::end(known)) {
        throw Failure(fmt::format("--by cannot take '{}'", key),
                      {"choose from command, process, thread, image, symbol, line, address"});
      }
      *found->second = true;
    }
    thread |= style.threads;
    process |= thread;
    command |= process;
    symbol |= line || address || style.profile.keys.empty();
    image |= symbol;
  }

  bool command = false;
  bool process = false;
  bool thread = false;
  bool image = false;
  bool symbol = false;
  bool line = false;
  bool address = false;
};

struct Row {
  uint32_t task = 0;  // Any one of those that it stands for.
  uint32_t line = 0;  // Likewise.
  Costs costs;
  uint32_t holder = kNone;       // The function that its lines are inlined in, if that is only one.
  size_t last_tally = SIZE_MAX;  // So that recursion counts once.
};

// For each item, the first that has the same key.
template <class Item, class KeyOf>
std::vector<uint32_t> firsts_alike(const std::vector<Item>& items, KeyOf key_of) {
  std::map<decltype(key_of(items[0])), uint32_t> seen;
  std::vector<uint32_t> firsts;
  firsts.reserve(items.size());
  for (const Item& item : items) {
    firsts.push_back(seen.try_emplace(key_of(item), firsts.size()).first->second);
  }
  return firsts;
}

std::vector<Row> rows_of(const Profile& profile, const Measure& measure, const Keys& keys) {
  const std::vector<uint32_t> tasks = firsts_alike(profile.tasks(), [&](const auto& task) {
    return std::tuple(keys.command ? task.process_name : "", keys.process ? task.pid : 0,
                      keys.thread ? task.name : "", keys.thread ? task.tid : 0);
  });
  const std::vector<uint32_t> lines = firsts_alike(profile.lines, [&](const Line& line) {
    return std::tuple(keys.image ? profile.places[line.place].image : 0,
                      keys.symbol ? line.function : 0, keys.line ? line.file : 0,
                      keys.line ? line.line : 0, keys.address ? line.place : 0);
  });
  std::vector<uint32_t> holders(lines.size());
  for (size_t at = 0; at < lines.size(); ++at) {
    const uint32_t holder = profile.outermost_function(profile.place_of(at));
    holders[lines[at]] = lines[at] == at || holders[lines[at]] == holder ? holder : kNone;
  }
  std::vector<Row> rows;
  std::unordered_map<uint64_t, uint32_t> known;
  std::vector<uint32_t> latest(lines.size(), kNone);  // Each line's last row saves most look-ups.
  std::vector<uint32_t> stack;
  for (size_t at = 0; at < measure.tallies.size(); ++at) {
    const Tally& tally = measure.tallies[at];
    const uint32_t task = tasks[tally.task];
    profile.lines_of(tally.stack, stack);
    for (size_t depth = 0; depth < (keys.image ? stack.size() : 1); ++depth) {
      if (depth > 0 && profile.place_of(stack[depth]).image == kNone) continue;
      const uint32_t line = lines[stack[depth]];
      uint32_t& index = latest[line];
      if (index == kNone || rows[index].task != task) {
        index = known.try_emplace(uint64_t{task} << 32 | line, rows.size()).first->second;
        if (index == rows.size()) rows.push_back({task, line, {}, holders[line]});
      }
      Row& row = rows[index];
      if (depth == 0) row.costs.self += tally.cost;
      if (std::exchange(row.last_tally, at) != at) row.costs.total += tally.cost;
    }
  }
  return rows;
}

struct Label {
  std::vector<Column> columns;
  std::vector<Cell> cells;

  void add(bool is_wanted, Column column, Cell cell) {
    if (!is_wanted) return;
    columns.push_back(column);
    cells.push_back(std::move(cell));
  }
};

// With no row, it gives the columns alone. A diff leaves out what changes from run to run.
Label label_of(const Profile& profile, const Row* row, const Keys& keys, bool is_for_diff) {
  const recording::Task task = row != nullptr ? profile.tasks()[row->task] : recording::Task{};
  const Line line = row != nullptr ? profile.lines[row->line] : Line{};
  const Function function = row != nullptr ? profile.functions[line.function] : Function{};
  const std::string& file = profile.files[line.file];
  const std::string_view short_file = base_name(file);
  const std::string path =
      function.image != kNone ? profile.images[function.image].recorded.path : "";
  const std::string_view image = is_for_diff ? base_name(path) : profile.image_name(function);
  const bool has_line = line.line != 0;
  std::string name = is_for_diff ? brief(function.name) : shown_name(function);
  if (function.is_inlined && !is_for_diff && row->holder != kNone) {
    name.insert(name.size() - 1, " in " + brief(profile.functions[row->holder].name, 0));
  }

  Label label;
  label.add(keys.process && !is_for_diff, {"pid", "PID"}, Cell::count(task.pid));
  label.add(keys.command, {"comm", "PROCESS"}, Cell::words(task.process_name));
  label.add(keys.thread && !is_for_diff, {"tid", "TID"}, Cell::count(task.tid));
  label.add(keys.thread, {"thread", "THREAD"}, Cell::words(task.name));
  label.add(keys.image, {"image", "IMAGE"}, Cell::words(image));
  label.add(keys.image && !is_for_diff, {"path", keys.symbol ? "" : "PATH"}, Cell::words(path));
  label.add(keys.address, {"address", "ADDRESS"},
            row != nullptr ? Cell::address(profile.places[line.place].address) : Cell{});
  label.add(keys.line, {"", "LINE"},
            Cell::words(has_line ? fmt::format("{}:{}", short_file, line.line) : "-"));
  label.add(keys.line, {"file"}, has_line ? Cell::words(is_for_diff ? short_file : file) : Cell{});
  label.add(keys.line, {"line"}, has_line ? Cell::count(line.line) : Cell{});
  label.add(keys.symbol, {"", "SYMBOL"}, Cell::words(name));
  label.add(keys.symbol, {"symbol"}, Cell::words(function.name));
  label.add(keys.symbol && !is_for_diff, {"inlined"}, Cell::flag(function.is_inlined));
  return label;
}

double threshold_of(const Style& style) {
  return style.profile.threshold.value_or(style.json ? 0 : kUsualThreshold);
}

void note_hidden(Table& table, size_t hidden, const Style& style) {
  if (hidden == 0) return;
  table.note(
      fmt::format("{} more under {}%: --threshold 0 shows all", hidden, threshold_of(style)));
}

struct Change {
  std::vector<Cell> label;
  Cost sides[2];
  double points = 0;
};

double share(const Cost& cost, const Measure& measure) {
  if (measure.total.weight == 0) return 0;
  return 100 * static_cast<double>(cost.weight) / static_cast<double>(measure.total.weight);
}

// A function may be inlined in one build and not in the other.
void merge_by_name(Profile& profile) {
  const std::vector<uint32_t> firsts = firsts_alike(
      profile.functions, [](const Function& each) { return std::pair(each.image, each.name); });
  for (Line& line : profile.lines) line.function = firsts[line.function];
}

// Where only one side has DWARF, its inlined calls would all look new.
void fold_inlined_calls(Profile& profile, const Profile& other, Gaps& gaps) {
  const auto file_name = [](const NamedImage& image) { return base_name(image.recorded.path); };
  std::set<std::string_view> plain;
  for (const Place& place : other.places) {
    if (place.image == kNone) continue;
    const NamedImage& image = other.images[place.image];
    if (!image.file.names || !image.file.names->has_debug_info()) plain.insert(file_name(image));
  }
  std::set<std::string_view> folded;
  for (Place& place : profile.places) {
    if (place.lines == 1 || !plain.contains(file_name(profile.images[place.image]))) continue;
    place.first_line += std::exchange(place.lines, 1) - 1;
    folded.insert(file_name(profile.images[place.image]));
  }
  for (const std::string_view name : folded) {
    gaps.add({fmt::format("the inlined calls of {} are not shown, since the other recording's "
                          "build has no debug information",
                          name),
              {"give that build with --symbols"}});
  }
}

void write_changes(const Profile* const (&profiles)[2], size_t which, const Style& style,
                   Output& out) {
  const Keys keys(style);
  const Measure* measures[] = {&profiles[0]->measures[which], &profiles[1]->measures[which]};
  std::map<std::string, Change> by_label;
  for (const size_t side : {0, 1}) {
    for (const Row& row : rows_of(*profiles[side], *measures[side], keys)) {
      Label label = label_of(*profiles[side], &row, keys, true);
      std::string name;
      for (const Cell& cell : label.cells) name += cell.json;
      Change& change = by_label[name];
      change.label = std::move(label.cells);
      change.sides[side] += style.profile.sorts_by_total ? row.costs.total : row.costs.self;
    }
  }
  std::vector<Change> changes;
  for (auto& [name, change] : by_label) {
    change.points = share(change.sides[1], *measures[1]) - share(change.sides[0], *measures[0]);
    if (change.sides[0].samples + change.sides[1].samples != 0)
      changes.push_back(std::move(change));
  }
  std::ranges::stable_sort(changes, {}, [](const Change& each) { return -std::abs(each.points); });

  const bool is_time = measures[0]->is_time;
  std::vector<Column> columns{{"off_cpu"},
                              {"change", "CHANGE"},
                              {"before_percent", "BEFORE %"},
                              {"after_percent", "AFTER %"},
                              {"before", is_time ? "BEFORE ms" : "BEFORE"},
                              {"after", is_time ? "AFTER ms" : "AFTER"}};
  const Label heading = label_of(*profiles[0], nullptr, keys, true);
  columns.insert(columns.end(), heading.columns.begin(), heading.columns.end());
  const std::string title =
      fmt::format("Before: {}\nAfter:  {}\nThe change in each {} share, in points",
                  profiles[0]->describe(*measures[0]), profiles[1]->describe(*measures[1]),
                  style.profile.sorts_by_total ? "total" : "self");
  Table table("difference", title, columns);
  size_t hidden = 0;
  for (const Change& change : changes) {
    const double before = share(change.sides[0], *measures[0]);
    const double after = share(change.sides[1], *measures[1]);
    if (std::max(before, after) < threshold_of(style)) {
      ++hidden;
      continue;
    }
    const auto decimal = [](double number) {
      return Cell{fmt::format("{:.2f}", number), fmt::format("{:.2f}", number)};
    };
    const auto amount = is_time ? Cell::milliseconds : Cell::count;
    table.add({Cell::flag(measures[0]->is_off_cpu),
               {fmt::format("{:+.2f}", change.points), decimal(change.points).json},
               decimal(before),
               decimal(after),
               amount(change.sides[0].weight),
               amount(change.sides[1].weight)},
              change.label);
  }
  note_hidden(table, hidden, style);
  table.write(style, out);
}

}  // namespace

void write_profile(const Source& source, const Style& style, Output& out) {
  const Keys keys(style);
  const Profile profile(source, keys.line);
  write_json_head(profile, style, out);
  for (const Measure& measure : profile.measures) {
    std::vector<Row> rows = rows_of(profile, measure, keys);
    const size_t hidden = std::erase_if(rows, [&](const Row& row) {
      return !reaches(row.costs.total, measure, threshold_of(style));
    });
    std::ranges::stable_sort(rows, std::greater(), [&](const Row& row) {
      const auto [self, total] = row.costs;
      return style.profile.sorts_by_total ? std::pair(total.weight, self.weight)
                                          : std::pair(self.weight, total.weight);
    });
    Table table("profile", profile.describe(measure),
                with_cost_columns(measure, label_of(profile, nullptr, keys, false).columns));
    for (const Row& row : rows) {
      table.add(cost_cells(measure, row.costs), label_of(profile, &row, keys, false).cells);
    }
    note_hidden(table, hidden, style);
    if (!profile.sampling().has_stacks && keys.symbol && !style.json) {
      table.note("With no stacks (profile -g), a total adds only the calls that were inlined.");
    }
    table.write(style, out);
  }
}

void write_difference(const Source& before, const Source& after, const Style& style, Output& out) {
  const bool needs_lines = Keys(style).line;
  Profile earlier(before, needs_lines);
  Profile later(after, needs_lines);
  if (earlier.measures[0].name != later.measures[0].name) {
    throw Failure(fmt::format("one recording samples {} and the other {}", earlier.measures[0].name,
                              later.measures[0].name),
                  {"record both with the same -e"});
  }
  if (earlier.measures.size() != later.measures.size()) {
    (earlier.measures.size() > 1 ? before : after)
        .gaps.add({"its off-CPU time is left out, since the other recording has none"});
  }
  fold_inlined_calls(earlier, later, before.gaps);
  fold_inlined_calls(later, earlier, after.gaps);
  for (Profile* profile : {&earlier, &later}) {
    if (style.profile.sorts_by_total) profile->need_stacks("a difference of totals");
    merge_by_name(*profile);
  }
  for (size_t at = 0; at < std::min(earlier.measures.size(), later.measures.size()); ++at) {
    write_changes({&earlier, &later}, at, style, out);
  }
}

}  // namespace boardtap::report
