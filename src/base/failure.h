// The exception by which the host stops a command with a message for the user.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "base/result.h"

namespace boardtap {

// Shown as "error: MESSAGE", then "note: NOTE" for each note.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message, std::vector<std::string> notes = {})
      : std::runtime_error(message), notes_(std::move(notes)) {}
  explicit Failure(const Error& error) : std::runtime_error(error.message) {
    if (!error.advice.empty()) notes_.push_back(error.advice);
  }

  const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::vector<std::string> notes_;
};

template <class T>
T value_or_throw(Result<T> result) {
  if (!result) throw Failure(result.error());
  return std::move(*result);
}

}  // namespace boardtap
