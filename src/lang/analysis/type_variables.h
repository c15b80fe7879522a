// Type variables, in a union-find structure. Each set keeps the place that settled its type.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lang/tree.h"

namespace boardtap::lang {

// How a message about a type names the expression.
std::string subject(const Expr& expr);

using TypeVar = uint32_t;

class TypeVariables {
 public:
  // Void stands for a type that is not known yet.
  TypeVar add(Type type = Type::Void, const Location& reason = {});

  Type type(TypeVar var) { return sets_[root(var)].type; }

  // `expr` has the type variable `found`. If the types differ, these throw an error that shows why
  // each is so.
  void unify(const Expr& expr, TypeVar found, TypeVar wanted);
  void require(const Expr& expr, TypeVar found, Type wanted);

 private:
  struct Set {
    TypeVar parent;
    Type type;
    Location reason;
  };

  TypeVar root(TypeVar var);

  std::vector<Set> sets_;
};

}  // namespace boardtap::lang
