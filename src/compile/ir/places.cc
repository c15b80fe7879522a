#include "compile/ir/places.h"

namespace boardtap::compile {

wire::Place Places::add(const lang::Location& location) {
  if (location.source == nullptr) return wire::kNoPlace;
  const auto [entry, is_new] = known_.emplace(location, locations_.size() + 1);
  if (is_new) locations_.push_back(location);
  return entry->second;
}

lang::Diagnostic Places::diagnostic(wire::Place place, std::string message,
                                    std::vector<std::string> notes) const {
  return {location(place), std::move(message), std::move(notes)};
}

std::string Places::position(wire::Place place) const { return lang::position(location(place)); }

lang::Location Places::location(wire::Place place) const {
  if (place == wire::kNoPlace || place > locations_.size()) return {};
  return locations_[place - 1];
}

}  // namespace boardtap::compile
