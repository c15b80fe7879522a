// Collects warnings about the user's own script: one for each place, and not without end.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "lang/diagnostic.h"

namespace boardtap::lang {

class Warner {
 public:
  explicit Warner(Warnings& warnings) : warnings_(warnings) {}

  // Ask first if the warning is costly to make.
  bool wants(const Location& location) const {
    return location.source != nullptr && !location.in_library() && places_.size() <= kMaxWarnings &&
           std::ranges::find(places_, location) == places_.end();
  }

  void warn(const Location& location, std::string message, std::vector<std::string> notes = {}) {
    if (!wants(location)) return;
    places_.push_back(location);
    if (places_.size() > kMaxWarnings) {
      warnings_.emplace_back(Location(), "there are more warnings, which are not shown");
    } else {
      warnings_.emplace_back(location, std::move(message), std::move(notes));
    }
  }

 private:
  static constexpr size_t kMaxWarnings = 50;

  Warnings& warnings_;
  std::vector<Location> places_;
};

}  // namespace boardtap::lang
