// What the front end makes of a script: only what it uses, with every name resolved and typed.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lang/probe_point.h"
#include "lang/source.h"
#include "lang/tree.h"
#include "wire/plan/globals.h"

namespace boardtap::lang {

struct Local {
  std::string name;
  Type type = Type::Long;  // Long or String.
  Location location;
};

// The code of a function or a handler. Locals start as 0 or "".
struct Body {
  std::vector<Local> locals;
  Stmt code;
};

struct Global {
  wire::Global description;  // Complete, with -G applied. Names repeat if they are private.
  Location location;
};

// All the overloads of one name and arity, as one function.
struct Function {
  std::string name;
  uint32_t parameters = 0;   // The first locals.
  Type result = Type::Void;  // Running off the end gives 0 or "".
  Body body;
  Location location;
};

// One probe of the script, by one path through the aliases to a built-in point.
struct Handler {
  std::string name;           // pn(): the script's point, with wildcards over aliases filled in.
  ProbePoint point;           // The built-in point.
  std::vector<SiteId> sites;  // Never empty.
  Body body;                  // Conditions, prologues, the probe's own statements, epilogues.
  Location location;          // Of the point that the probe names.
};

struct Program {
  std::shared_ptr<const Sources> sources;
  std::vector<Global> globals;
  std::vector<Function> functions;
  std::vector<Handler> handlers;  // In script order, then those of the library files that it uses.
};

}  // namespace boardtap::lang
