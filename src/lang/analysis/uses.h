// Tells how code uses its variables.
#pragma once

#include <cstdint>
#include <functional>

#include "lang/tree.h"

namespace boardtap::lang {

enum class Access : uint8_t {
  Read,
  Write,      // = and <<<, and the variables of foreach and catch
  Update,     // ++ or the likes of +=, whose value goes nowhere else
  ReadWrite,  // The same, with the value used
  Delete,
};

// `variable` is a Local, a Global or a Name.
using UseVisitor = std::function<void(const Expr& variable, Access access)>;

// In the statement's own expressions, without the statements inside it.
void each_own_use(const Stmt& stmt, const UseVisitor& visit);

void each_use(const Stmt& code, const UseVisitor& visit);

inline bool is_assignment(const Expr& expr) {
  return expr.is(ExprKind::Assign, ExprKind::Prefix, ExprKind::Postfix, ExprKind::Sample);
}

}  // namespace boardtap::lang
