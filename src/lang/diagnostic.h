// Errors and warnings about a script, shown with the line that they concern.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/failure.h"
#include "base/unicode.h"
#include "lang/source.h"

namespace boardtap::lang {

// "trace.stp:3:22". Columns count characters, from 1.
std::string position(const Location& location);

// The position, the line and its carets, as three indented lines with no final newline.
std::string excerpt(const Location& location);

// A note that shows a second place: `text`, then the excerpt.
std::string note_at(const Location& location, const std::string& text);

// 'text', printable, and cut short if it is very long.
std::string in_quotes(std::string_view text);

// A message with its excerpt already cut out, so that it outlives the sources.
struct Diagnostic {
  Diagnostic(const Location& location, std::string text, std::vector<std::string> advice = {});

  // The whole report, ending in a newline. `severity` is "error" or "warning".
  std::string render(std::string_view severity) const;

  std::string message;
  std::string excerpt;             // Empty if there is no location.
  std::vector<std::string> notes;  // Starting with the macro calls that led here.
};

using Warnings = std::vector<Diagnostic>;

class ScriptError : public Failure {
 public:
  ScriptError(const Location& location, std::string message, std::vector<std::string> notes = {})
      : ScriptError(Diagnostic(location, std::move(message), std::move(notes))) {}
  explicit ScriptError(Diagnostic diagnostic)
      : Failure(diagnostic.message, diagnostic.notes), diagnostic_(std::move(diagnostic)) {}

  const Diagnostic& diagnostic() const { return diagnostic_; }
  std::string render() const { return diagnostic_.render("error"); }

 private:
  Diagnostic diagnostic_;
};

}  // namespace boardtap::lang
