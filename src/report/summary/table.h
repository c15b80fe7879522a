// The rows of a summary, written as aligned text or as one JSON object each.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "report/catalog.h"

namespace boardtap::report {

struct Cell {
  std::string text = "-";
  std::string json = "null";
  bool is_left = false;

  static Cell words(std::string_view text);
  static Cell count(uint64_t number);
  static Cell flag(bool is_set);
  static Cell address(uint64_t number);
  static Cell percent(uint64_t part, uint64_t whole);
  // Each of these takes nanoseconds, which JSON keeps.
  static Cell time(uint64_t moment);
  static Cell milliseconds(uint64_t span);
  static Cell microseconds(uint64_t span);
};

// One with no key is left out of JSON, and one with no heading is left out of text.
struct Column {
  std::string_view key;  // In JSON.
  std::string_view heading;
};

class Table {
 public:
  // `type` marks its rows in JSON.
  Table(std::string_view type, std::string title, std::vector<Column> columns)
      : type_(type), title_(std::move(title)), columns_(std::move(columns)) {}

  void add(std::vector<Cell> row, std::vector<Cell> rest = {});
  void note(std::string text) { notes_.push_back(std::move(text)); }
  void write(const Style& style, Output& out) const;
  // For a table of one row: in text, a line for each column.
  void write_sideways(const Style& style, Output& out) const;

 private:
  void write_json(Output& out) const;
  void write_title(Output& out) const;

  std::string_view type_;
  std::string title_;
  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;
  std::vector<std::string> notes_;
};

struct Durations {
  uint64_t count = 0;
  uint64_t total = 0;
  uint64_t longest = 0;
  uint64_t longest_at = 0;

  void add(uint64_t from, uint64_t to);
  // Those that with_duration_columns() adds.
  std::vector<Cell> cells() const;
};

// `first`, then the total, the mean, the longest and when that began.
std::vector<Column> with_duration_columns(std::vector<Column> first);

// Throws Failure: "the SUMMARY summary needs EVENTS", with the preset that records them.
[[noreturn]] void refuse_without(std::string_view summary, std::string_view events,
                                 std::string_view preset);

}  // namespace boardtap::report
