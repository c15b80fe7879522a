// Sets of things that must have one type, each with the place that settled it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lang/tree.h"

namespace boardtap::lang {

// How a message about a type names the expression.
std::string subject(const Expr& expr);

using Slot = uint32_t;

class TypeSlots {
 public:
  // Void stands for a type that is not known yet.
  Slot add(Type type = Type::Void, const Location& reason = {});

  Type type(Slot slot) { return sets_[root(slot)].type; }
  const Location& reason(Slot slot) { return sets_[root(slot)].reason; }

  // `expr` has the slot `found`. If the types differ, these throw an error that shows why each is
  // so.
  void unite(const Expr& expr, Slot found, Slot wanted);
  void require(const Expr& expr, Slot found, Type wanted);

 private:
  struct Set {
    Slot parent;
    Type type;
    Location reason;
  };

  Slot root(Slot slot);

  std::vector<Set> sets_;
};

}  // namespace boardtap::lang
