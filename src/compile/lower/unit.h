// What all the handlers and functions of one script share while they are lowered.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/scoped_value.h"
#include "compile/ir/ir.h"
#include "compile/ir/places.h"
#include "lang/diagnostic.h"
#include "lang/program.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::compile::lowering {

using symbols::Unreadable;
using Reason = Unreadable::Reason;

// The C type that a number is known to have, which lets a script follow it with -> and [].
class PointerType {
 public:
  explicit PointerType(symbols::Type type) : type_(type) {}
  // It is looked up only if it is followed, so that task_current() alone needs no vmlinux.
  static PointerType task() { return {}; }

  symbols::Type get(symbols::Kernel& kernel) const;
  bool same_as(const PointerType& other, symbols::Kernel& kernel) const;

 private:
  PointerType() = default;

  std::optional<symbols::Type> type_;
};

struct Typed {
  Node node;
  std::optional<PointerType> pointer;
};

// The error that @defined catches.
class Unresolved : public lang::ScriptError {
 public:
  Unresolved(const lang::Location& location, const Unreadable& cause)
      : ScriptError(location, cause.what(), cause.notes()), reason_(cause.reason()) {}

  Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

class Unit {
 public:
  // A function of the script that has become a function of the IR.
  struct Callee {
    uint32_t index = 0;
    bool finished = false;
    uint32_t depth = 1;  // Of the calls from it down, leaving recursion out.
    std::optional<PointerType> result;
  };

  Unit(const lang::Program& script, symbols::Kernel& kernel, const wire::Limits& limits,
       Places& places);

  const lang::Program& script() const { return script_; }
  symbols::Kernel& kernel() { return kernel_; }
  Places& places() { return places_; }
  ir::Program& program() { return program_; }

  Node string(std::string text) const;  // Cut to the limit.
  uint32_t format(const std::string& text);
  uint32_t pattern(const std::string& text);

  // Whether a function, or one that it calls, uses $variables or @entry.
  bool needs_site(uint32_t function) const { return needs_site_[function]; }
  // Lowers the function at its first call.
  const Callee& callee(uint32_t function);
  // Counts a level of the lowering's own recursion for as long as the result lives.
  ScopedValue<uint32_t> nest(const lang::Location& location);
  bool is_recursive() const { return is_recursive_; }

 private:
  const lang::Program& script_;
  symbols::Kernel& kernel_;
  Places& places_;
  ir::Program program_;
  std::vector<bool> needs_site_;
  std::map<uint32_t, Callee> callees_;
  std::map<std::string, uint32_t> formats_;
  std::map<std::string, uint32_t> patterns_;
  bool is_recursive_ = false;
  uint32_t levels_ = 0;
  uint32_t nodes_ = 0;
};

}  // namespace boardtap::compile::lowering
