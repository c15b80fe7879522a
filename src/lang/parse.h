// From text to syntax trees. All throw ScriptError.
#pragma once

#include <string>
#include <vector>

#include "lang/diagnostic.h"
#include "lang/front_end.h"
#include "lang/source.h"
#include "lang/syntax.h"

namespace boardtap::lang {

struct Parsed {
  syntax::File script;
  std::vector<syntax::File> library;  // The .stp files of Options::library, in order.
};

// Moves `script`, and copies the library, into `sources`.
Parsed parse(Source script, const Options& options, Sources& sources, Warnings& warnings);

// As parse(), of a script that is `probe POINTS {}`, but with locations in `points` alone.
Parsed parse_points(const std::string& points, const Options& options, Sources& sources);

Expr parse_shipped_expression(const std::string& code, const Options& options, Sources& sources);

}  // namespace boardtap::lang
