// The fields that a trace event records, by the kinds of value that a script can read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace boardtap::symbols {

struct EventField {
  enum class Kind : uint8_t {
    Number,
    Numbers,      // An array of `count`.
    Text,         // An array of char.
    DynamicText,  // A __data_loc, which says where in the record the text is.
    Other,
  };

  std::string name;
  std::string type;  // "pid_t", "char[16]"
  Kind kind = Kind::Other;
  uint32_t offset = 0;
  uint32_t size = 0;
  uint32_t count = 1;
  bool is_signed = false;

  bool is_text() const { return kind == Kind::Text || kind == Kind::DynamicText; }
};

// Leaves out the fields that every event has, and lines that make no sense.
std::vector<EventField> parse_event_format(std::string_view text);

// Whether `name` could be that of an event, its system, a field or a module.
bool is_plain_name(std::string_view name);

}  // namespace boardtap::symbols
