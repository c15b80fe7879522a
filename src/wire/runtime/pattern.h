// A regular expression of the language, which the host checks and the VM runs.
#pragma once

#include <regex.h>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "base/result.h"

namespace boardtap::wire {

// POSIX extended syntax, without back-references.
class Pattern {
 public:
  // Also refuses an expression so large that libc could exhaust memory or the stack on it.
  static Result<Pattern> compile(const std::string& text);

  bool matches(const std::string& subject) const;
  // The whole match counts as group 0.
  size_t group_count() const { return compiled_->re_nsub + 1; }
  // Empty for a group that took no part in the match. `index` is less than group_count().
  std::string group(const std::string& subject, size_t index) const;

 private:
  struct Free {
    void operator()(regex_t* compiled) const;
  };

  explicit Pattern(std::unique_ptr<regex_t, Free> compiled) : compiled_(std::move(compiled)) {}

  std::unique_ptr<regex_t, Free> compiled_;
};

}  // namespace boardtap::wire
