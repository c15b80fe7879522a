#include "link/password.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/failure.h"
#include "link/terminal.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

std::optional<std::string> given;

std::optional<std::string> ask(const std::string& prompt, const Options& options) {
  const Fd terminal(::open("/dev/tty", O_RDWR | O_CLOEXEC));
  if (!terminal || ::tcgetpgrp(terminal.get()) != ::getpgrp()) return std::nullopt;
  const TerminalMode unseen(terminal.get(), [](termios& mode) {
    mode.c_lflag = (mode.c_lflag | ICANON | ECHONL) & ~static_cast<tcflag_t>(ECHO);
  });
  value_or_throw(write_all(terminal.get(), prompt));
  std::string line;
  read_line(terminal.get(), line, options);
  return line;
}

}  // namespace

void take_password_from_environment() {
  constexpr const char* kName = "BOARDTAP_PASSWORD";
  if (const char* text = std::getenv(kName)) given = text;
  ::unsetenv(kName);
}

std::optional<std::string> Password::get(const std::string& prompt, const Options& options) {
  if (text_) return text_;
  if (!given) return text_ = ask(prompt, options);
  if (given->find_first_of("\r\n") != std::string::npos) {
    throw Failure("BOARDTAP_PASSWORD has more than one line");
  }
  return text_ = given;
}

std::string Password::hidden_in(std::string text) const {
  if (!text_ || text_->empty()) return text;
  for (size_t at = text.find(*text_); at != std::string::npos; at = text.find(*text_, at + 3)) {
    text.replace(at, text_->size(), "***");
  }
  return text;
}

}  // namespace boardtap::link
