#include "lang/analysis/type_slots.h"

#include <fmt/core.h>

#include <string>
#include <utility>

#include "lang/diagnostic.h"

namespace boardtap::lang {
namespace {

const char* noun(Type type) { return type == Type::String ? "a string" : "a number"; }

}  // namespace

std::string subject(const Expr& expr) {
  switch (expr.kind) {
    case ExprKind::Local:
    case ExprKind::Context:
      return in_quotes(expr.text);
    case ExprKind::Global:
      return (expr.args.empty() ? "" : "an element of ") + in_quotes(expr.text);
    case ExprKind::Call:
      return "the result of " + in_quotes(expr.text);
    default:
      return "this";
  }
}

Slot TypeSlots::add(Type type, const Location& reason) {
  sets_.push_back({static_cast<Slot>(sets_.size()), type, reason});
  return sets_.back().parent;
}

void TypeSlots::unite(const Expr& expr, Slot found, Slot wanted) {
  Set& have = sets_[root(found)];
  Set& want = sets_[root(wanted)];
  if (have.type == Type::Void) {
    have.parent = want.parent;
  } else if (want.type == Type::Void) {
    want.parent = have.parent;
  } else if (have.type != want.type) {
    std::vector<std::string> notes;
    if (have.reason != expr.location) {
      notes.push_back(note_at(have.reason, fmt::format("this makes it {}", noun(have.type))));
    }
    if (want.reason != expr.location) {
      notes.push_back(note_at(want.reason, fmt::format("this requires {}", noun(want.type))));
    }
    if (notes.empty()) {
      notes.emplace_back(
          want.type == Type::String
              ? "sprint(NUMBER) makes a string of a number"
              : "strtol(STRING, 10) reads a number from a string, and '.' joins two");
    }
    if (want.type == Type::String &&
        (expr.kind == ExprKind::Context || expr.kind == ExprKind::Member)) {
      notes.emplace_back("kernel_string() or user_string() reads the text at an address");
      notes.emplace_back("'.' joins strings: every member is reached with '->'");
    }
    throw ScriptError(
        expr.location,
        fmt::format("expected {}, but {} is {}", noun(want.type), subject(expr), noun(have.type)),
        std::move(notes));
  }
}

void TypeSlots::require(const Expr& expr, Slot found, Type wanted) {
  if (type(found) != wanted) unite(expr, found, add(wanted, expr.location));
}

Slot TypeSlots::root(Slot slot) {
  while (sets_[slot].parent != slot) slot = sets_[slot].parent = sets_[sets_[slot].parent].parent;
  return slot;
}

}  // namespace boardtap::lang
