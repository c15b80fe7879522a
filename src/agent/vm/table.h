// The entries of one global. A scalar is a table with no keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "agent/vm/statistic.h"
#include "agent/vm/value.h"
#include "wire/plan/bytecode.h"
#include "wire/plan/globals.h"

namespace boardtap::agent {

// All the keys of an entry in one string, which is smaller than a Key and quick to hash.
using PackedKey = std::string;

struct Entry {
  PackedKey key;
  Value value;
  std::unique_ptr<Statistic> statistic;  // Null until it has a sample.
};

// Each `keys` below points at one value for each of the global's keys.
class Table {
 public:
  explicit Table(const wire::Global& global);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  const wire::Global& global() const { return global_; }
  // The oldest comes first. A scalar always has its one entry.
  const std::list<Entry>& entries() const { return entries_; }

  Entry* find(const Value* keys);
  Entry* find_packed(std::string_view key);

  // Each returns false if it needs a new entry, and the array is full and does not wrap.
  bool store(const Value* keys, const Value& value);
  bool increase(const Value* keys, int64_t amount);
  bool sample(const Value* keys, int64_t number);
  bool merge(const Value* keys, const Samples& samples);

  bool has(const Value* keys, wire::KeySet given);
  void erase(const Value* keys, wire::KeySet given);
  void clear();

  // The keys that a `foreach` visits, in its order. Equal entries stay in the order of insertion.
  std::vector<PackedKey> select(const wire::ForeachLoop& loop, const Value* keys,
                                size_t limit) const;
  Value key_of(const Entry& entry, size_t position) const;

 private:
  using Position = std::list<Entry>::iterator;

  const PackedKey& pack(const Value* keys);
  Entry* find_or_add(const Value* keys);
  Statistic* find_or_add_statistic(const Value* keys);
  bool gives_all(wire::KeySet given) const;
  bool in_slice(const Entry& entry, const Value* keys, wire::KeySet given) const;
  Position remove(Position position);

  const wire::Global& global_;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, Position> index_;  // The views are of Entry::key.
  PackedKey packed_;  // Kept so that a lookup need not allocate.
};

}  // namespace boardtap::agent
