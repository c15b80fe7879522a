// The terminal, for a script that reads it a key at a time.
#pragma once

#include <termios.h>

#include <optional>

#include "wire/plan/plan.h"

namespace boardtap::wire {

// While it lives, a terminal on standard input does not wait for a line or echo, if the plan has an
// input.char probe. Ctrl-C still works.
class Keyboard {
 public:
  explicit Keyboard(const Plan& plan);
  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;
  ~Keyboard();

 private:
  std::optional<termios> before_;
};

}  // namespace boardtap::wire
