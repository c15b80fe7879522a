// Why a $variable, a member or a type cannot be had.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/failure.h"

namespace boardtap::symbols {

// A damaged or mismatched vmlinux is a plain Failure instead, which @defined must not swallow.
class Unreadable : public Failure {
 public:
  enum class Reason : uint8_t {
    NotDefined,    // There is no such thing, or the step does not apply to its type.
    OptimisedOut,  // It is in the source, but has no known place at this site.
    NotANumber,    // It exists, but is a whole struct, a float or wider than 64 bits.
    NoDebugInfo,   // There is no vmlinux with DWARF, so nobody can tell.
  };

  Unreadable(Reason reason, const std::string& message, std::vector<std::string> notes = {})
      : Failure(message, std::move(notes)), reason_(reason) {}

  Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

inline Unreadable not_defined(const std::string& message, std::vector<std::string> notes = {}) {
  return {Unreadable::Reason::NotDefined, message, std::move(notes)};
}

}  // namespace boardtap::symbols
