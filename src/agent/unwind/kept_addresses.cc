#include "agent/unwind/kept_addresses.h"

#include "base/parse.h"

namespace boardtap::agent::unwind {

std::string KeptAddresses::keep(uint64_t address, Place place) {
  std::string word = hexadecimal(address);
  auto [known, end] = places_.equal_range(address);
  if (known == end && places_.size() >= capacity_) {
    has_overflowed_ = true;
    return word;
  }
  for (; known != end && known->second != place; ++known) word.insert(2, "0");
  if (known == end) places_.emplace(address, place);
  return word;
}

std::optional<KeptAddresses::Place> KeptAddresses::place_of(std::string_view word,
                                                            uint64_t address) const {
  if (!word.starts_with("0x")) return std::nullopt;
  word.remove_prefix(2);
  for (auto [known, end] = places_.equal_range(address); known != end; ++known) {
    if (!word.starts_with('0')) return known->second;
    word.remove_prefix(1);
  }
  return std::nullopt;
}

std::optional<KeptAddresses::Place> KeptAddresses::place_of(uint64_t address) const {
  auto [known, end] = places_.equal_range(address);
  if (known == end) return std::nullopt;
  const Place first = known->second;
  return ++known == end ? first : Place{};
}

}  // namespace boardtap::agent::unwind
