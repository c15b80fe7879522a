#include "session/terminal/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <utility>

#include "base/clock.h"
#include "base/file.h"

namespace boardtap::session {

void Console::error(const Failure& failure) {
  if (const auto* placed = dynamic_cast<const lang::ScriptError*>(&failure)) {
    error(placed->diagnostic());
  } else {
    error(lang::Diagnostic({}, failure.what(), failure.notes()));
  }
}

void Console::error(lang::Diagnostic diagnostic) {
  failed_ = true;
  show("error", std::move(diagnostic));
}

void Console::warning(lang::Diagnostic diagnostic) {
  if (verbosity_.hide_warnings) return;
  if (verbosity_.warnings_fatal) {
    diagnostic.notes.emplace_back("-W makes this warning an error");
    error(std::move(diagnostic));
  } else {
    show("warning", std::move(diagnostic));
  }
}

void Console::say(std::string_view line) { write("boardtap: " + printable(line) + "\n"); }

void Console::detail(std::string_view line) {
  if (verbose()) say(line);
}

void Console::stage(std::string_view what, int64_t since) {
  detail(fmt::format("{} in {} ms", what, (monotonic_ns() - since) / kMillisecond));
}

void Console::status(std::string_view line) {
  if (::isatty(STDERR_FILENO) == 0) return;
  write(printable(line));
  status_shown_ = !line.empty();
}

void Console::show(std::string_view severity, lang::Diagnostic diagnostic) {
  // A script may end the text of warn() or error() with a newline of its own.
  if (diagnostic.message.ends_with('\n')) diagnostic.message.pop_back();
  write(diagnostic.render(severity));
}

void Console::write(const std::string& text) {
  const std::string erase = std::exchange(status_shown_, false) ? "\r\033[K" : "";
  (void)write_all(STDERR_FILENO, erase + text);  // There is nowhere to report a failure.
}

}  // namespace boardtap::session
