#include "agent/vm/table.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "agent/vm/arithmetic.h"

namespace boardtap::agent {
namespace {

using wire::Type;

// A Value that does not own its text.
struct Field {
  int64_t number = 0;
  std::string_view text;
};

// A packed number is its 8 bytes. A packed string is its text and a NUL, which no string holds.
Field take_field(std::string_view& rest, Type type) {
  Field field;
  if (type == Type::String) {
    field.text = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(field.text.size() + 1);
  } else {
    std::memcpy(&field.number, rest.data(), sizeof field.number);
    rest.remove_prefix(sizeof field.number);
  }
  return field;
}

Field field_at(const wire::Global& global, std::string_view key, size_t position) {
  for (size_t i = 0; i < position; ++i) take_field(key, global.keys[i]);
  return take_field(key, global.keys[position]);
}

Field sort_field(const wire::Global& global, const wire::ForeachLoop& loop, const Entry& entry) {
  if (loop.order == wire::ForeachLoop::Order::None) return {};
  if (loop.order == wire::ForeachLoop::Order::Key)
    return field_at(global, entry.key, loop.sort_key);
  if (entry.statistic) return {entry.statistic->extract(loop.extractor).value_or(INT64_MAX)};
  return {entry.value.number, entry.value.text};
}

struct Candidate {
  Field field;
  size_t age_rank;
  const Entry* entry;
};

// Puts the first `count` in order, at the front.
void sort_first(std::vector<Candidate>& candidates, size_t count, bool descending) {
  const auto before = [descending](const Candidate& a, const Candidate& b) {
    if (a.field.number != b.field.number) return (a.field.number < b.field.number) != descending;
    if (const int order = a.field.text.compare(b.field.text)) return (order < 0) != descending;
    return a.age_rank < b.age_rank;
  };
  std::partial_sort(candidates.data(), candidates.data() + count,
                    candidates.data() + candidates.size(), before);
}

}  // namespace

Table::Table(const wire::Global& global) : global_(global) {
  if (!global.keys.empty()) return;
  Value& value = entries_.emplace_back().value;
  if (global.type == Type::Long) value.number = global.initial_number;
  if (global.type == Type::String) value.text = global.initial_text;
}

const PackedKey& Table::pack(const Value* keys) {
  packed_.clear();
  for (size_t i = 0; i < global_.keys.size(); ++i) {
    if (global_.keys[i] == Type::String) {
      packed_.append(keys[i].text, 0, keys[i].text.find('\0')).push_back('\0');
    } else {
      packed_.append(reinterpret_cast<const char*>(&keys[i].number), sizeof keys[i].number);
    }
  }
  return packed_;
}

Entry* Table::find(const Value* keys) { return find_packed(pack(keys)); }

Entry* Table::find_packed(std::string_view key) {
  if (global_.keys.empty()) return &entries_.front();
  const auto found = index_.find(key);
  return found == index_.end() ? nullptr : &*found->second;
}

Entry* Table::find_or_add(const Value* keys) {
  const PackedKey& key = pack(keys);
  if (Entry* entry = find_packed(key)) return entry;
  if (entries_.size() >= global_.capacity) {
    if (!global_.wraps || entries_.empty()) return nullptr;
    remove(entries_.begin());
  }
  const auto position = entries_.insert(entries_.end(), Entry{key});
  index_.emplace(position->key, position);
  return &*position;
}

Statistic* Table::find_or_add_statistic(const Value* keys) {
  Entry* entry = find_or_add(keys);
  if (entry == nullptr) return nullptr;
  if (!entry->statistic) entry->statistic = std::make_unique<Statistic>(global_);
  return entry->statistic.get();
}

bool Table::store(const Value* keys, const Value& value) {
  Entry* entry = find_or_add(keys);
  if (entry == nullptr) return false;
  if (global_.type == Type::String) {
    entry->value.text = value.text;
  } else {
    entry->value.number = value.number;
  }
  return true;
}

bool Table::increase(const Value* keys, int64_t amount) {
  Entry* entry = find_or_add(keys);
  if (entry != nullptr) entry->value.number = add(entry->value.number, amount);
  return entry != nullptr;
}

bool Table::sample(const Value* keys, int64_t number) {
  Statistic* statistic = find_or_add_statistic(keys);
  if (statistic != nullptr) statistic->add(number);
  return statistic != nullptr;
}

bool Table::merge(const Value* keys, const Samples& samples) {
  Statistic* statistic = find_or_add_statistic(keys);
  if (statistic != nullptr) statistic->merge(samples);
  return statistic != nullptr;
}

bool Table::gives_all(wire::KeySet given) const {
  return given == (wire::KeySet{1} << global_.keys.size()) - 1;
}

bool Table::in_slice(const Entry& entry, const Value* keys, wire::KeySet given) const {
  std::string_view rest = entry.key;
  for (size_t i = 0; given >> i != 0; ++i) {
    const Field field = take_field(rest, global_.keys[i]);
    if ((given >> i & 1) == 0) continue;
    const bool is_text = global_.keys[i] == Type::String;
    if (is_text ? field.text != keys[i].text : field.number != keys[i].number) return false;
  }
  return true;
}

bool Table::has(const Value* keys, wire::KeySet given) {
  if (gives_all(given)) return find(keys) != nullptr;
  return std::any_of(entries_.begin(), entries_.end(),
                     [&](const Entry& entry) { return in_slice(entry, keys, given); });
}

Table::Position Table::remove(Position position) {
  index_.erase(position->key);
  return entries_.erase(position);
}

void Table::erase(const Value* keys, wire::KeySet given) {
  if (given == 0) {
    clear();
  } else if (gives_all(given)) {
    if (const auto found = index_.find(pack(keys)); found != index_.end()) remove(found->second);
  } else {
    for (auto position = entries_.begin(); position != entries_.end();) {
      position = in_slice(*position, keys, given) ? remove(position) : std::next(position);
    }
  }
}

void Table::clear() {
  // clear() would keep the buckets, and wipe them all again each time.
  decltype(index_)().swap(index_);
  entries_.clear();
  if (global_.keys.empty()) entries_.emplace_back();
}

std::vector<PackedKey> Table::select(const wire::ForeachLoop& loop, const Value* keys,
                                     size_t limit) const {
  const bool sorted = loop.order != wire::ForeachLoop::Order::None;
  std::vector<Candidate> candidates;
  for (const Entry& entry : entries_) {
    if (!sorted && candidates.size() == limit) break;
    if (!in_slice(entry, keys, loop.given)) continue;
    candidates.push_back({sort_field(global_, loop, entry), candidates.size(), &entry});
  }
  std::vector<PackedKey> selected(std::min(limit, candidates.size()));
  if (sorted && !selected.empty()) sort_first(candidates, selected.size(), loop.descending);
  for (size_t i = 0; i < selected.size(); ++i) selected[i] = candidates[i].entry->key;
  return selected;
}

Value Table::key_of(const Entry& entry, size_t position) const {
  const Field field = field_at(global_, entry.key, position);
  return {field.number, std::string(field.text)};
}

}  // namespace boardtap::agent
