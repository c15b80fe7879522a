// A kind of event: its fields, and how a record of it reads as text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "report/format/conversion.h"
#include "report/format/expression.h"
#include "report/format/field.h"
#include "report/format/kernel_names.h"
#include "report/format/parser.h"

namespace boardtap::report {

class EventType {
 public:
  EventType(std::string system_name, const ParsedFormat& format, uint32_t word_size);

  std::string system;
  std::string name;
  std::string full_name;      // "sched:sched_switch"
  uint32_t id = 0;            // What its records start with.
  size_t index = 0;           // Among the trace's types, for tables with a row for each.
  std::vector<Field> fields;  // Without those that every event has.
  std::string format_text;    // Its file in tracefs.

  // Null if there is no such field, or if it is of another kind.
  const Field* field(std::string_view wanted, Field::Kind kind = Field::Kind::Number) const;
  // Whether exports give the name of the function at this address too. A viewer has no symbols of
  // its own, and a function trace says nothing without names.
  bool names_function(const Field& of) const {
    return system == "ftrace" && name.starts_with("func") && !of.is_array() &&
           (of.name == "func" || of.name == "ip" || of.name == "parent_ip");
  }
  // Whether `record` holds every field.
  bool fits(std::string_view record) const;
  // As its "print fmt" says, or as NAME=VALUE if that takes more than the record.
  void append_text(std::string& out, std::string_view record, const KernelNames& kernel) const;

 private:
  struct Piece {
    std::string before;
    Conversion conversion;
    std::vector<Expression> arguments;  // Those for any "*", then the value.
  };
  enum class Style : uint8_t { Fields, Pieces, Printk, Call, Return };

  bool compile(const std::string& print, const std::vector<Term>& arguments);
  void append_pieces(std::string& out, std::string_view record, const KernelNames& kernel) const;
  void append_fields(std::string& out, std::string_view record, const KernelNames& kernel) const;
  bool append_printk(std::string& out, std::string_view record, const KernelNames& kernel) const;
  void append_graph(std::string& out, std::string_view record, const KernelNames& kernel) const;

  uint32_t word_size_;
  Style style_ = Style::Fields;
  std::vector<Piece> pieces_;
};

}  // namespace boardtap::report
