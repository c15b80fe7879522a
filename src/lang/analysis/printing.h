// Reduces the print family to formats.
#pragma once

#include <array>
#include <string_view>

#include "lang/tree.h"

namespace boardtap::lang {

inline constexpr std::array<std::string_view, 11> kPrintFamily{
    "print",    "println", "printd",    "printdln", "printf",    "sprint",
    "sprintln", "sprintd", "sprintdln", "sprintf",  "print_char"};

// Makes a Call of one of the family into a Print or a PrintHistogram, and checks its format.
void reduce_print(Expr& call);

// Whether a Print takes values of any type, so that its format has to wait for them.
bool awaits_types(const Expr& print);

// Once the arguments have their types.
void complete_format(Expr& print);

}  // namespace boardtap::lang
