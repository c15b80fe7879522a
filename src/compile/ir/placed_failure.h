// How passes over the IR refuse a script: by place, since they do not know its text.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "wire/plan/plan.h"

namespace boardtap::compile {

class PlacedFailure : public Failure {
 public:
  PlacedFailure(wire::Place place, const std::string& message, std::vector<std::string> notes = {})
      : Failure(message, std::move(notes)), place_(place) {}

  wire::Place place() const { return place_; }

 private:
  wire::Place place_;
};

}  // namespace boardtap::compile
