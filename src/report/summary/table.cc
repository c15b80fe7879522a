#include "report/summary/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "base/failure.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

constexpr size_t kWidestColumn = 40;  // Longer text pushes the rest of its own line only.

Cell thousandths(uint64_t shown, uint64_t nanoseconds) {
  return {fmt::format("{}.{:03}", shown / 1000, shown % 1000), std::to_string(nanoseconds)};
}

}  // namespace

Cell Cell::words(std::string_view text) { return {printable(text), json_string(text), true}; }

Cell Cell::count(uint64_t number) { return {std::to_string(number), std::to_string(number)}; }

Cell Cell::flag(bool is_set) { return is_set ? Cell{"yes", "true"} : Cell{"no", "false"}; }

Cell Cell::address(uint64_t number) {
  return {fmt::format("{:#x}", number), fmt::format("\"{:#x}\"", number)};
}

Cell Cell::percent(uint64_t part, uint64_t whole) {
  if (whole == 0) return {};
  const double share = 100 * static_cast<double>(part) / static_cast<double>(whole);
  const std::string text = fmt::format("{:.2f}", share);
  return {text, text};
}

Cell Cell::time(uint64_t moment) { return {seconds(moment), std::to_string(moment)}; }
Cell Cell::milliseconds(uint64_t span) { return thousandths((span + 500) / 1000, span); }
Cell Cell::microseconds(uint64_t span) { return thousandths(span, span); }

void Table::add(std::vector<Cell> row, std::vector<Cell> rest) {
  std::ranges::move(rest, std::back_inserter(rows_.emplace_back(std::move(row))));
}

void Table::write_json(Output& out) const {
  for (const std::vector<Cell>& row : rows_) {
    out.bytes += fmt::format(R"({{"type":"{}")", type_);
    for (size_t at = 0; at < row.size(); ++at) {
      if (columns_[at].key.empty()) continue;
      out.bytes += fmt::format(R"(,"{}":{})", columns_[at].key, row[at].json);
    }
    out.bytes += "}\n";
    out.drain();
  }
  for (const std::string& note : notes_) {
    append_json(out.bytes.append(R"({"type":"note","text":)"), note);
    out.bytes += "}\n";
  }
}

void Table::write_title(Output& out) const {
  out.bytes += fmt::format("{}{}\n\n", out.size() == 0 ? "" : "\n", title_);
}

void Table::write(const Style& style, Output& out) const {
  if (style.json) return write_json(out);
  std::vector<Cell> headings;
  std::vector<size_t> widths;
  for (size_t at = 0; at < columns_.size(); ++at) {
    headings.push_back({std::string(columns_[at].heading)});
    widths.push_back(headings[at].text.size());
    for (const std::vector<Cell>& row : rows_) {
      headings[at].is_left = headings[at].is_left || row[at].is_left;
      widths[at] = std::max(widths[at], std::min(row[at].text.size(), kWidestColumn));
    }
  }
  const auto write_row = [&](const std::vector<Cell>& row) {
    std::string line;
    for (size_t at = 0; at < row.size(); ++at) {
      if (columns_[at].heading.empty()) continue;
      line += headings[at].is_left ? fmt::format("  {:<{}}", row[at].text, widths[at])
                                   : fmt::format("  {:>{}}", row[at].text, widths[at]);
    }
    out.bytes.append(line, 0, line.find_last_not_of(' ') + 1) += '\n';
    out.drain();
  };
  write_title(out);
  write_row(rows_.empty() ? std::vector{Cell{"none"}} : headings);
  for (const std::vector<Cell>& row : rows_) write_row(row);
  for (const std::string& note : notes_) out.bytes += "\n  " + note + "\n";
}

void Table::write_sideways(const Style& style, Output& out) const {
  if (style.json) return write_json(out);
  write_title(out);
  for (size_t at = 0; at < columns_.size(); ++at) {
    out.bytes += fmt::format("  {:14}{}\n", columns_[at].heading, rows_.front()[at].text);
  }
}

void Durations::add(uint64_t from, uint64_t to) {
  if (count++ == 0 || to - from > longest) {
    longest = to - from;
    longest_at = from;
  }
  total += to - from;
}

std::vector<Cell> Durations::cells() const {
  if (count == 0) return std::vector<Cell>(4);
  return {Cell::milliseconds(total), Cell::microseconds(total / count), Cell::microseconds(longest),
          Cell::time(longest_at)};
}

std::vector<Column> with_duration_columns(std::vector<Column> first) {
  first.insert(first.end(), {{"total_ns", "TOTAL ms"},
                             {"mean_ns", "MEAN us"},
                             {"max_ns", "MAX us"},
                             {"max_at", "MAX AT"}});
  return first;
}

void refuse_without(std::string_view summary, std::string_view events, std::string_view preset) {
  throw Failure(fmt::format("the {} summary needs {}, which the recording lacks", summary, events),
                {fmt::format("record with -e {}", preset)});
}

}  // namespace boardtap::report
