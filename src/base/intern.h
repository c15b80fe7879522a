// Numbers values in the order that they are first met.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace boardtap {

// Gives the position of `value` in `table`, and appends it unless `known` has one.
template <class T>
uint32_t intern(const T& value, std::map<T, uint32_t>& known, std::vector<T>& table) {
  const auto [entry, is_new] = known.try_emplace(value, table.size());
  if (is_new) table.push_back(value);
  return entry->second;
}

}  // namespace boardtap
