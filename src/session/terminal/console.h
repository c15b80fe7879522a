// All that boardtap itself says, which goes to standard error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/failure.h"
#include "lang/diagnostic.h"

namespace boardtap::session {

struct Verbosity {
  int level = 0;                // -v
  bool hide_warnings = false;   // -w
  bool warnings_fatal = false;  // -W
};

// Text may come from a board or a file, so control characters are shown as escapes.
class Console {
 public:
  explicit Console(Verbosity verbosity = {}) : verbosity_(verbosity) {}
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { write(""); }

  void error(const Failure& failure);
  void error(lang::Diagnostic diagnostic);
  void warning(lang::Diagnostic diagnostic);
  // Whether an error has been shown, or a warning under -W.
  bool failed() const { return failed_; }

  bool verbose() const { return verbosity_.level > 0; }
  void say(std::string_view line);
  void detail(std::string_view line);
  // For -v: "WHAT in 12 ms", for a stage that began at monotonic_ns() `since`.
  void stage(std::string_view what, int64_t since);
  // On a terminal, a line that stays until the next message. An empty one clears it.
  void status(std::string_view line);

 private:
  void show(std::string_view severity, lang::Diagnostic diagnostic);
  void write(const std::string& text);

  Verbosity verbosity_;
  bool failed_ = false;
  bool status_shown_ = false;
};

}  // namespace boardtap::session
