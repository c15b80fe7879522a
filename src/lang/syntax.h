// A file as the parser leaves it: declarations, with no name resolved and no type inferred.
//
// In these trees every variable is a Name, and every call is a Call by its `text`, the print family
// included. A Histogram's args are (Name) for @hist_log, or (Name, low, high, step) with Numbers
// for @hist_linear. The name of a cast's type, of a member and of a $variable is in `text`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lang/probe_point.h"
#include "lang/source.h"
#include "lang/tree.h"

namespace boardtap::lang::syntax {

// One of the points after `probe`. Braces are already multiplied out, and names may hold * or **.
struct Point {
  enum class Need : uint8_t { Required, Optional, Sufficient };  // No mark, ? and !
  ProbePoint point;
  Need need = Need::Required;
  Expr condition;  // Of `if (...)`, or Any.
};

struct Probe {
  std::vector<Point> points;
  Stmt body;
};

struct Alias {
  std::vector<ProbePoint> names;
  std::vector<Point> points;
  Stmt prologue;  // Either may be an empty Block.
  Stmt epilogue;
};

struct Parameter {
  std::string name;
  std::optional<Type> type;
  Location location;
};

struct Function {
  std::string name;
  bool is_private = false;
  std::optional<Type> result;
  std::vector<Parameter> parameters;
  int64_t priority = 1;  // Among overloads, lowest first.
  Stmt body;
  Location location;  // Of the name.
};

struct Global {
  std::string name;
  bool is_private = false;
  bool wraps = false;
  bool is_unlocked = false;
  std::optional<uint32_t> capacity;
  Expr initial;  // A Number, a String or Any.
  Location location;
};

struct File {
  const Source* source = nullptr;
  std::vector<Global> globals;
  std::vector<Function> functions;
  std::vector<Alias> aliases;
  std::vector<Probe> probes;
};

}  // namespace boardtap::lang::syntax
