// The variables of one tracepoint: its own arguments, or with no types, the fields that it records.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/kernel/kernel.h"
#include "symbols/kernel/trace_events.h"
#include "wire/plan/plan.h"

namespace boardtap::probes {

// It looks for types only when it is asked about variables. Names have no $.
class Tracepoint {
 public:
  // With `raw`, the kernel can hand its arguments to a handler. `as_event` asks for the fields.
  Tracepoint(symbols::TraceEvent event, symbols::Kernel& kernel, bool raw, bool as_event = false);

  const symbols::TraceEvent& event() const { return event_; }
  wire::Site plain_site() const;  // For a handler that reads no variable.

  struct Variables {
    wire::Site site;  // Where they can be read.
    // If set, `site` is also hit for other tracepoints. For this one, register 0 has this address.
    std::optional<symbols::TextOffset> selector;
    std::optional<symbols::Scope> scope;
    std::vector<symbols::Variable> arguments;
    std::vector<symbols::EventField> fields;  // Only if there is no `scope`.
    std::string why_fields;
    // `site` misses the hits where the compiler inlined its function. Each of these has some.
    std::vector<std::shared_ptr<Tracepoint>> copies;
    bool is_copy = false;
  };
  bool has_looked() const { return variables_.has_value(); }
  const Variables& variables();

  // Both throw symbols::Unreadable.
  symbols::Value argument(std::string_view name);
  const symbols::EventField& field(std::string_view name);

 private:
  Variables find_arguments() const;
  Variables carried_by(const symbols::TracepointCarrier& carrier) const;
  Variables seen_in(const symbols::Scope& scope, symbols::TextOffset probe) const;
  std::vector<std::shared_ptr<Tracepoint>> inlined_copies(const symbols::Symbol& function) const;
  symbols::Unreadable no_such(std::string_view name);

  symbols::TraceEvent event_;
  symbols::Kernel& kernel_;
  bool raw_;
  bool as_event_;
  std::optional<Variables> variables_;
};

}  // namespace boardtap::probes
