// How the VM carries out each intrinsic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/vm/environment.h"
#include "agent/vm/value.h"
#include "wire/plan/intrinsics.h"
#include "wire/plan/plan.h"
#include "wire/runtime/pattern.h"

namespace boardtap::agent {

// Whether the handler runs before or after all events, with none waiting for it.
inline bool is_interruptible(wire::Trigger trigger) {
  return trigger == wire::Trigger::Begin || trigger == wire::Trigger::End ||
         trigger == wire::Trigger::Error;
}

// The limit on strings in a handler that deals with backtraces, whatever MAXSTRINGLEN is.
// library/backtrace.stpm has it too.
inline constexpr size_t kMaxBacktraceLength = 65535;

// What intrinsics can see, and what they remember, during one run of a handler.
struct Hit {
  Environment& environment;
  Event& event;
  const wire::Site& site;
  size_t longest_string;
  uint64_t& random_state;
  const wire::CallTable& calls;
  std::string untokenized;
  const wire::Pattern* matched_pattern = nullptr;  // Null unless the latest `=~` matched.
  std::string matched_subject;
  std::vector<uint64_t> frames;  // Empty until the stack is unwound.
  std::string parsed_word;       // What Strtol last read in hexadecimal.

  void allow_backtraces() { longest_string = kMaxBacktraceLength; }
};

struct IntrinsicCall {
  Hit& hit;
  wire::Intrinsic id;
  const Value* arguments;
  wire::Place place;
  Value result;
  std::optional<HandlerError> error;
  bool ends_handler = false;
};

using IntrinsicFunction = void (*)(IntrinsicCall&);

// Null for an intrinsic that only the kernel can run.
IntrinsicFunction implementation_of(wire::Intrinsic id);

}  // namespace boardtap::agent
