// Writes parsed or typed trees as script text.
#pragma once

#include <string>

#include "lang/program.h"
#include "lang/syntax.h"

namespace boardtap::lang {

std::string print_expression(const Expr& expr);
// With no newline at the end. A typed tree needs its `program`, for the bounds of its histograms.
std::string print_statement(const Stmt& stmt, const Program* program = nullptr);
// As text that parses to the same thing.
std::string print_file(const syntax::File& file);

}  // namespace boardtap::lang
