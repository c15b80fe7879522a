// Turns values into bytes and back. A struct is its members, in order.
//
// Decoding trusts nothing: it checks every length, and bounds the memory and the stack that the
// bytes can claim. It does not know an enum's range, so whoever uses an enum must check it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "base/result.h"
#include "wire/protocol/members.h"

namespace boardtap::wire {

class Encoder {
 public:
  std::string take() {
    bytes_.resize(std::exchange(size_, 0));
    return std::move(bytes_);
  }

  template <class T>
  requires std::is_integral_v<T>
  void put(T value) {
    if constexpr (std::is_signed_v<T> && !std::is_same_v<T, char>) {
      put_signed(value);
    } else if constexpr (std::is_same_v<T, char>) {
      put_unsigned(static_cast<unsigned char>(value));  // ARM and x86 differ on its sign.
    } else {
      put_unsigned(value);
    }
  }
  template <class T>
  requires std::is_enum_v<T>
  void put(T value) { put(static_cast<std::underlying_type_t<T>>(value)); }
  void put(const std::string& text);
  void put(std::monostate /*nothing*/) {}
  template <class T>
  void put(const std::vector<T>& items) {
    put_unsigned(items.size());
    for (const T& item : items) put(item);
  }
  template <class T, size_t N>
  void put(const std::array<T, N>& items) {
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class A, class B>
  void put(const std::pair<A, B>& pair) {
    put(pair.first);
    put(pair.second);
  }
  template <class... T>
  void put(const std::variant<T...>& choice) {
    put_unsigned(choice.index());
    std::visit([this](const auto& chosen) { this->put(chosen); }, choice);
  }
  template <Struct T>
  void put(const T& value) {
    std::apply([&](const auto&... field) { (this->put(field), ...); }, members_of(value));
  }

 private:
  void put_unsigned(uint64_t value);
  void put_signed(int64_t value);
  char* room_for(size_t count);

  std::string bytes_;  // With room to spare, since a sample is mostly numbers of one byte.
  size_t size_ = 0;
};

// Each get() returns false if the bytes do not hold such a value.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes);
  bool at_end() const { return bytes_.empty(); }

  template <class T>
  requires std::is_integral_v<T>
  bool get(T& value) {
    if constexpr (std::is_signed_v<T> && !std::is_same_v<T, char>) {
      int64_t wide = 0;
      return get_signed(wide) && narrow(wide, value);
    } else if constexpr (std::is_same_v<T, char>) {
      return get(reinterpret_cast<unsigned char&>(value));
    } else {
      uint64_t wide = 0;
      return get_unsigned(wide) && narrow(wide, value);
    }
  }
  template <class T>
  requires std::is_enum_v<T>
  bool get(T& value) {
    std::underlying_type_t<T> number{};
    if (!get(number)) return false;
    value = static_cast<T>(number);
    return true;
  }
  bool get(std::string& text);
  bool get(std::monostate& /*nothing*/) { return true; }
  template <class T>
  bool get(std::vector<T>& items) {
    size_t count = 0;
    if (!enter_list(sizeof(T), count)) return false;
    items.clear();
    items.reserve(count);
    while (items.size() < count) {
      T item{};
      if (!get(item)) return false;
      items.push_back(std::move(item));
    }
    --depth_;
    return true;
  }
  template <class T, size_t N>
  bool get(std::array<T, N>& items) {
    for (T& item : items) {
      if (!get(item)) return false;
    }
    return true;
  }
  template <class T>
  bool get(std::optional<T>& value) {
    bool present = false;
    value.reset();
    return get(present) && (!present || get(value.emplace()));
  }
  template <class A, class B>
  bool get(std::pair<A, B>& pair) {
    return get(pair.first) && get(pair.second);
  }
  template <class... T>
  bool get(std::variant<T...>& choice) {
    uint64_t index = 0;
    return get_unsigned(index) && get_choice(choice, index, std::index_sequence_for<T...>());
  }
  template <Struct T>
  bool get(T& value) {
    return std::apply([&](auto&... field) { return (this->get(field) && ...); }, members_of(value));
  }

 private:
  template <class Wide, class T>
  static bool narrow(Wide wide, T& value) {
    value = static_cast<T>(wide);
    return static_cast<Wide>(value) == wide;
  }
  template <class Variant, size_t... kIndex>
  bool get_choice(Variant& choice, uint64_t index, std::index_sequence<kIndex...> /*all*/) {
    return ((index == kIndex && get(choice.template emplace<kIndex>())) || ...);
  }
  bool get_unsigned(uint64_t& value);
  bool get_signed(int64_t& value);
  bool enter_list(size_t item_size, size_t& count);

  std::string_view bytes_;
  uint64_t memory_left_;
  int depth_ = 0;
};

template <class T>
std::string encode(const T& value) {
  Encoder encoder;
  encoder.put(value);
  return encoder.take();
}

template <class T>
Result<T> decode(std::string_view bytes) {
  Decoder decoder(bytes);
  T value{};
  if (!decoder.get(value) || !decoder.at_end()) return Error{"a message is malformed"};
  return value;
}

}  // namespace boardtap::wire
