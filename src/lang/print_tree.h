// Writes parsed or typed trees as script text.
#pragma once

#include <cstddef>
#include <string>

#include "lang/program.h"
#include "lang/tree.h"

namespace boardtap::lang {

// A typed tree needs its `program`, which holds the bounds of its histograms.
std::string print_expression(const Expr& expr, const Program* program = nullptr);

// With no newline at the end. Lines after the first are indented by `level` steps or more.
std::string print_statement(const Stmt& stmt, size_t level = 0, const Program* program = nullptr);

}  // namespace boardtap::lang
