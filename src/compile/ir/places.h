// The table behind wire::Place, by which the IR, the plan and the agent name places in a script.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lang/diagnostic.h"
#include "lang/source.h"
#include "wire/plan/plan.h"

namespace boardtap::compile {

class Places {
 public:
  Places() = default;
  explicit Places(std::shared_ptr<const lang::Sources> sources) : sources_(std::move(sources)) {}

  wire::Place add(const lang::Location& location);

  // A place that is not in the table, as a damaged agent might send, gives no excerpt.
  lang::Diagnostic diagnostic(wire::Place place, std::string message,
                              std::vector<std::string> notes = {}) const;
  size_t size() const { return locations_.size(); }
  // "trace.stp:3:22", or "" for no place.
  std::string position(wire::Place place) const;

 private:
  lang::Location location(wire::Place place) const;

  std::shared_ptr<const lang::Sources> sources_;
  std::vector<lang::Location> locations_;  // Place 1 is the first.
  std::map<lang::Location, wire::Place> known_;
};

}  // namespace boardtap::compile
