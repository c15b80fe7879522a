// The parts of the grammar. Each reads one construct at the cursor, or throws ScriptError.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "lang/parser/cursor.h"
#include "lang/syntax.h"
#include "lang/tree.h"

namespace boardtap::lang::parser {

Expr expression(Cursor& cursor);

// A Name with no keys.
Expr plain_name(Cursor& cursor, std::string_view wanted);

// A Name, with its keys if it has any.
Expr variable(Cursor& cursor, std::string_view wanted);

// @count(...), @cast(...) and the like.
Expr at_operator(Cursor& cursor);

enum class BodyOf : uint8_t { Probe, Function };
Stmt body(Cursor& cursor, BodyOf owner);

// A list of probe points. `brace_bytes` counts the text that braces have added to the file.
std::vector<syntax::Point> probe_points(Cursor& cursor, size_t& brace_bytes);

// Every declaration up to the end of `source`.
syntax::File file(const Source& source, Environment& environment);

}  // namespace boardtap::lang::parser
