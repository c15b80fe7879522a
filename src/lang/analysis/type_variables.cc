#include "lang/analysis/type_variables.h"

#include <fmt/core.h>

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

TypeVar TypeVariables::add(Type type, const Location& reason) {
  sets_.push_back({static_cast<TypeVar>(sets_.size()), type, reason});
  return sets_.back().parent;
}

void TypeVariables::unify(const Expr& expr, TypeVar found, TypeVar wanted) {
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
    if (want.type == Type::String && expr.is(ExprKind::Context, ExprKind::Member)) {
      notes.emplace_back("kernel_string() or user_string() reads the text at an address");
      notes.emplace_back("'.' joins strings: every member is reached with '->'");
    }
    throw ScriptError(
        expr.location,
        fmt::format("expected {}, but {} is {}", noun(want.type), subject(expr), noun(have.type)),
        std::move(notes));
  }
}

void TypeVariables::require(const Expr& expr, TypeVar found, Type wanted) {
  if (type(found) != wanted) unify(expr, found, add(wanted, expr.location));
}

TypeVar TypeVariables::root(TypeVar var) {
  while (sets_[var].parent != var) var = sets_[var].parent = sets_[sets_[var].parent].parent;
  return var;
}

}  // namespace boardtap::lang
