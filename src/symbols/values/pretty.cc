#include "symbols/values/pretty.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "symbols/dwarf/die.h"
#include "symbols/values/unreadable.h"

namespace boardtap::symbols {
namespace {

using Kind = Type::Kind;

struct Layout {
  bool deep;
  size_t longest;
  size_t least_length = 0;
  Pretty result;

  // Only the pointers that lead to the value itself are followed.
  void add(const Value& value, bool is_top, int depth) {
    if (least_length >= longest || depth > kDeepestDwarf) return;
    try {
      switch (value.type().kind()) {
        case Kind::Pointer:
          return add_pointer(value, is_top, depth);
        case Kind::Array:
          return is_top || deep ? add_array(value, depth) : add_text("[...]");
        case Kind::Record:
          return (is_top || deep) && value.type().size() ? add_record(value, depth)
                                                         : add_text("{...}");
        default:
          const char* conversion = value.type().is_signed() ? "%d" : "%u";
          return add_argument(value.type().is_character() ? "'%#c'" : conversion, {value.number()});
      }
    } catch (const Unreadable&) {
      add_text("?");
    }
  }

  void add_text(std::string_view text) {
    for (const char c : text) result.format.append(c == '%' ? 2 : 1, c);
    least_length += text.size();
  }

  void add_argument(std::string_view conversion, Pretty::Argument argument) {
    result.format += conversion;
    result.arguments.push_back(std::move(argument));
    ++least_length;
  }

  void add_pointer(const Value& value, bool is_top, int depth) {
    const Type target = value.type().target();
    if (target.is_character()) return add_argument("%s", {value.number(), longest});
    if (is_top && target.kind() != Kind::Void && target.kind() != Kind::Function) {
      return add(value.pointee(), true, depth + 1);
    }
    add_argument("%p", {value.number()});
  }

  void add_array(const Value& value, int depth) {
    const uint64_t length = value.type().length().value_or(0);
    if (value.type().target().is_character()) {
      const uint64_t most = length > 1 ? std::min<uint64_t>(length, longest) : longest;
      return add_argument("%s", {value.number(), most});
    }
    // An array with no length may have no first element either.
    if (length == 0) return add_text("[...]");
    const Value first = value.element(Expression::constant(0));
    add_text("[");
    add(first, false, depth + 1);
    add_text(length > 1 ? ", ...]" : "]");
  }

  void add_record(const Value& value, int depth) {
    const std::vector<Member> members = value.type().own_members();
    add_text("{");
    for (const Member& member : members) {
      if (least_length >= longest) return;
      if (&member != members.data()) add_text(", ");
      if (member.name.empty()) {
        add_text(member.type.name().starts_with("union") ? "<union>=" : "<class>=");
      } else {
        add_text("." + std::string(member.name) + "=");
      }
      add(value.member(member), false, depth + 1);
    }
    add_text("}");
  }
};

}  // namespace

Pretty pretty(const Value& value, bool deep, size_t longest) {
  Layout layout{deep, longest};
  layout.add(value, true, 0);
  return std::move(layout.result);
}

}  // namespace boardtap::symbols
