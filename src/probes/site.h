// One place or moment at which a handler runs.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "symbols/kernel/kernel.h"
#include "symbols/values/scope.h"
#include "wire/plan/plan.h"

namespace boardtap::probes {

class Tracepoint;
struct CallSet;
struct UserPlace;

struct Site {
  // None for `never`, whose handler is checked but not run. `name`, for pn(), is left to the
  // caller. `point` lacks the source position for a site under a wildcard: see full_point().
  std::optional<wire::Site> wire;
  std::string symbol;  // Of a function with variables, with any suffix that the compiler gave it.
  std::string suffix;  // What follows kernel.function("...") in its point.
  std::optional<symbols::CodeLocation> location;  // Of a statement or an inlined call.
  std::shared_ptr<Tracepoint> tracepoint;
  // Of a probe on system calls. `wire` is then a Kprobe that says only whether it is their entry or
  // return.
  std::shared_ptr<const CallSet> calls;
  std::shared_ptr<const UserPlace> user;  // Of a probe in a program.

  // Where a kprobe is. 0 for any other site, which is an offset in no module.
  symbols::TextOffset text_offset() const {
    return {wire && wire->kprobe() ? wire->kprobe()->offset : 0};
  }
  bool in_kernel() const { return wire && wire::in_kernel(wire->trigger()); }
  bool is_return() const { return wire && wire->is_return(); }
};

// The variables of the site's function. Fetches the vmlinux if it must. Throws symbols::Unreadable,
// with the reason NotDefined for a site that is not in a C function.
symbols::Scope scope_of(const Site& site, symbols::Kernel& kernel);

// pp() with the function's file and line, if DWARF is at hand. That takes milliseconds a site,
// so ask only for a listing or for a handler that calls pp().
std::string full_point(const Site& site, symbols::Kernel& kernel);

}  // namespace boardtap::probes
