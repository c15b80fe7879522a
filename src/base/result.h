// A value or the reason there is none, for code that runs without exceptions.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace boardtap {

struct Error {
  std::string message;
  std::string advice;  // What the user can do about it. May be empty.
};

// "WHAT: the text of errno".
Error system_error(const std::string& what);

template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return value_.has_value(); }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }
  const Error& error() const { return error_; }

 private:
  std::optional<T> value_;
  Error error_;
};

using Status = Result<std::monostate>;
inline Status ok() { return std::monostate{}; }

}  // namespace boardtap

// Returns from the calling function with the error of `result`, if it has one.
#define BOARDTAP_TRY(result)                                      \
  do {                                                            \
    if (auto&& tried_ = (result); !tried_) return tried_.error(); \
  } while (false)
