// Remembers whose code the addresses of a backtrace were, so that it can be named after its
// process has gone.
//
// Two programs can have code at one address. The second meaning of an address is then written with
// a leading zero, the third with two, and so on. So a word is still a plain hexadecimal number,
// and two backtraces are equal only if they run through the same code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "agent/unwind/programs.h"

namespace boardtap::agent::unwind {

class KeptAddresses {
 public:
  using Place = Programs::Place;

  explicit KeptAddresses(size_t capacity) : capacity_(capacity) {}

  // Gives the word. A `place` with no file says that no code is known to be there.
  std::string keep(uint64_t address, Place place);
  // None for a word that keep() did not give, or had no room for.
  std::optional<Place> place_of(std::string_view word, uint64_t address) const;
  // For a bare number. It has no file if the address has had several meanings.
  std::optional<Place> place_of(uint64_t address) const;

  bool has_overflowed() const { return has_overflowed_; }

 private:
  size_t capacity_;
  std::multimap<uint64_t, Place> places_;  // Those of one address are in the order of their coming.
  bool has_overflowed_ = false;
};

}  // namespace boardtap::agent::unwind
