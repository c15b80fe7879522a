// The grammar of probe points, which multiplies out their braces.
#include <fmt/core.h>

#include <utility>

#include "lang/parser/grammar.h"
#include "lang/parser/limits.h"

namespace boardtap::lang::parser {
namespace {

using Need = syntax::Point::Need;

struct Choice {
  syntax::Point point;
  size_t bytes = 0;  // What a copy of it counts as.

  bool is_marked() const { return point.need != Need::Required || !point.condition.is_any(); }
};
using Choices = std::vector<Choice>;

class PointParser {
 public:
  PointParser(Cursor& cursor, size_t& brace_bytes) : cursor_(cursor), brace_bytes_(brace_bytes) {}

  Choices list() {
    const auto nested = cursor_.nest();
    Choices all;
    do {
      for (Choice& choice : point()) all.push_back(std::move(choice));
    } while (cursor_.accept(","));
    return all;
  }

 private:
  Choices point() {
    const Location start = cursor_.peek().location;
    Choices choices = part();
    while (cursor_.accept(".")) choices = product(choices, part(), start);
    for (Choice& choice : choices) choice.point.point.location = cursor_.since(start);
    marks(choices);
    return choices;
  }

  Choices part() {
    if (!cursor_.at("{")) return {component()};
    const Location opener = cursor_.take().location;
    Choices choices = list();
    cursor_.close("}", opener);
    for (const Choice& choice : choices) charge(choice.bytes, opener);
    return choices;
  }

  Choice component() {
    const size_t before = cursor_.bytes_taken();
    if (!cursor_.peek().is_word() && !cursor_.at("*")) {
      unexpected(cursor_.peek(), "a probe point",
                 {"a probe is written: probe kernel.function(\"vfs_read\") { ... }"});
    }
    Component component{std::string(cursor_.take().text)};
    while (continues_name()) component.name += cursor_.take().text;
    if (cursor_.at("(")) {
      const Location opener = cursor_.take().location;
      if (cursor_.peek().is_string()) {
        component.argument = cursor_.string();
      } else if (cursor_.peek().kind == TokenKind::Number || cursor_.at("-")) {
        component.argument = cursor_.signed_number();
      } else {
        unexpected(cursor_.peek(), "a number, or a string in double quotes",
                   {"a probe point takes a literal, or an argument such as $1 or @1"});
      }
      cursor_.close(")", opener);
    }
    Choice choice{.bytes = cursor_.bytes_taken() - before + 1};
    choice.point.point.components.push_back(std::move(component));
    return choice;
  }

  bool continues_name() const {
    const Token& next = cursor_.peek();
    const bool after_star = cursor_.previous().is("*");
    return next.glued &&
           (next.is("*") || (after_star && (next.is_word() || next.kind == TokenKind::Number)));
  }

  Choices product(const Choices& heads, const Choices& tails, const Location& start) {
    Choices choices;
    for (const Choice& head : heads) {
      if (head.is_marked()) {
        throw ScriptError(head.point.point.location,
                          "'?', '!' and 'if' can come only at the end of a probe point",
                          {"move the mark to after the last component"});
      }
      const std::vector<Component>& first = head.point.point.components;
      for (const Choice& tail : tails) {
        if (heads.size() * tails.size() > 1) charge(head.bytes + tail.bytes, start);
        Choice& both = choices.emplace_back(tail);
        both.bytes += head.bytes;
        std::vector<Component>& components = both.point.point.components;
        components.insert(components.begin(), first.begin(), first.end());
        if (components.size() <= kMaxPointComponents) continue;
        throw ScriptError(
            cursor_.since(start),
            fmt::format("this probe point has more than {} components", kMaxPointComponents),
            {"separate probe points with ',', not '.'"});
      }
    }
    return choices;
  }

  void marks(Choices& choices) {
    if (cursor_.at("?") || cursor_.at("!")) {
      const Token mark = cursor_.take();
      for (Choice& choice : choices) {
        if (choice.point.need != Need::Required) refuse_second(mark.location, "a '?' or a '!'");
        choice.point.need = mark.is("?") ? Need::Optional : Need::Sufficient;
      }
    }
    if (!cursor_.at("if")) return;
    const size_t before = cursor_.bytes_taken();
    const Location keyword = cursor_.take().location;
    const Location opener = cursor_.open("(");
    const Expr condition = expression(cursor_);
    cursor_.close(")", opener);
    const size_t bytes = cursor_.bytes_taken() - before;
    for (Choice& choice : choices) {
      if (!choice.point.condition.is_any()) refuse_second(keyword, "a condition");
      if (choices.size() > 1) charge(bytes, keyword);
      choice.point.condition = condition;
      choice.bytes += bytes;
    }
  }

  [[noreturn]] static void refuse_second(const Location& location, std::string_view what) {
    throw ScriptError(location, fmt::format("a point inside the braces already has {}", what),
                      {"keep the one inside the braces or the one after them"});
  }

  void charge(size_t bytes, const Location& start) {
    brace_bytes_ += bytes;
    if (brace_bytes_ <= kMaxExpansionBytes) return;
    throw ScriptError(cursor_.since(start),
                      fmt::format("braces expand to more than {} MiB of probe points",
                                  kMaxExpansionBytes / kMebibyte),
                      {"use a wildcard in place of the braces"});
  }

  Cursor& cursor_;
  size_t& brace_bytes_;
};

}  // namespace

std::vector<syntax::Point> probe_points(Cursor& cursor, size_t& brace_bytes) {
  std::vector<syntax::Point> points;
  for (Choice& choice : PointParser(cursor, brace_bytes).list()) {
    points.push_back(std::move(choice.point));
  }
  return points;
}

}  // namespace boardtap::lang::parser
