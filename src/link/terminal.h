// Changes the settings of a terminal, and puts them back.
#pragma once

#include <termios.h>

namespace boardtap::link {

class TerminalMode {
 public:
  // Does nothing if `fd` is not a terminal. It must stay open for as long as this lives.
  template <class Change>
  TerminalMode(int fd, const Change& change)
      : fd_(fd), is_terminal_(::tcgetattr(fd, &before_) == 0) {
    if (!is_terminal_) return;
    termios mode = before_;
    change(mode);
    ::tcsetattr(fd_, TCSANOW, &mode);
  }
  TerminalMode(const TerminalMode&) = delete;
  TerminalMode& operator=(const TerminalMode&) = delete;
  ~TerminalMode() {
    if (is_terminal_) ::tcsetattr(fd_, TCSANOW, &before_);
  }

 private:
  int fd_;
  termios before_{};
  bool is_terminal_;
};

}  // namespace boardtap::link
