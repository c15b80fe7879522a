// The members of a struct, as a tuple of references.
#pragma once

#include <tuple>
#include <type_traits>

namespace boardtap::wire {

template <class T>
concept Struct = std::is_class_v<T> && std::is_aggregate_v<T>;

struct AnyMember {
  template <class T>
  operator T() const;
};

template <class T, class... Members>
constexpr int count_members() {
  if constexpr (requires { T{Members{}..., AnyMember{}}; }) {
    return count_members<T, Members..., AnyMember>();
  }
  return sizeof...(Members);
}

#define BOARDTAP_MEMBERS(count, ...)      \
  else if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = value;          \
    return std::tie(__VA_ARGS__);         \
  }

// A struct that is stored in files lists its own in fields(), so that its layout cannot drift.
template <Struct T>
auto members_of(T& value) {
  constexpr int kCount = count_members<std::remove_const_t<T>>();
  if constexpr (requires { T::fields(value); }) {
    return T::fields(value);
  } else if constexpr (kCount == 0) {
    static_assert(std::is_empty_v<T>, "the members of this struct cannot be counted");
    return std::tuple();
  }
  BOARDTAP_MEMBERS(1, a)
  BOARDTAP_MEMBERS(2, a, b)
  BOARDTAP_MEMBERS(3, a, b, c)
  BOARDTAP_MEMBERS(4, a, b, c, d)
  BOARDTAP_MEMBERS(5, a, b, c, d, e)
  BOARDTAP_MEMBERS(6, a, b, c, d, e, f)
  BOARDTAP_MEMBERS(7, a, b, c, d, e, f, g)
  BOARDTAP_MEMBERS(8, a, b, c, d, e, f, g, h)
  BOARDTAP_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  BOARDTAP_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  BOARDTAP_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  BOARDTAP_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  BOARDTAP_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  BOARDTAP_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  BOARDTAP_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  BOARDTAP_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  BOARDTAP_MEMBERS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  else {
    static_assert(kCount < 0, "this struct has too many members: add a row above");
  }
}

#undef BOARDTAP_MEMBERS

}  // namespace boardtap::wire
