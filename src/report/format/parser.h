// Parses the kernel's event formats with libtraceevent.
//
// The library trusts its input, and a recording cannot be trusted. So it runs in a process of its
// own, which may crash or hang, and hands back plain data. It never sees a record.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace boardtap::report {

// The type of a cast that stands for a pair of parentheses, which the library would forget.
inline constexpr std::string_view kParentheses = "__parentheses";

struct ParsedField {
  std::string name;
  std::string type;  // "char[16]", "__data_loc u32[]"
  uint32_t offset = 0;
  uint32_t size = 0;
  uint32_t element_size = 0;
  bool is_signed = false;
  bool is_common = false;
};

// One node of an argument of "print fmt". Its operands follow it.
struct Term {
  enum class Kind : uint8_t {
    Unknown,
    Atom,  // A number, a string or a name.
    Field,
    Length,  // Of a dynamic array.
    Bitmask,
    Cast,
    Operator,
    Flags,
    Symbol,
    Hex,
    HexString,
    Array,
  };

  Kind kind = Kind::Unknown;
  std::string text;  // The atom, field, type, operator, or what goes between flags.
  uint32_t operands = 0;
  std::vector<std::pair<std::string, std::string>> names;  // Values and their names.
};

struct ParsedFormat {
  std::string name;
  int32_t id = -1;
  std::vector<ParsedField> members;
  std::optional<std::string> print;  // Missing if the library cannot read "print fmt".
  std::vector<Term> arguments;
};

struct FormatText {
  std::string_view system;
  std::string_view text;
};

// One result for each text: nothing if not even its fields can be read.
std::vector<std::optional<ParsedFormat>> parse_formats(const std::vector<FormatText>& texts,
                                                       uint32_t word_size);

}  // namespace boardtap::report
