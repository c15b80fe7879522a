#include "wire/runtime/keyboard.h"

#include <unistd.h>

#include <algorithm>

namespace boardtap::wire {

Keyboard::Keyboard(const Plan& plan) {
  const bool reads_keys = std::ranges::any_of(plan.handlers, [](const Handler& handler) {
    const auto* input = handler.site.as<StandardInput>();
    return input != nullptr && !input->by_line;
  });
  termios settings{};
  if (!reads_keys || ::tcgetattr(STDIN_FILENO, &settings) != 0) return;
  before_ = settings;
  settings.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  settings.c_cc[VMIN] = 1;
  settings.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &settings);
}

Keyboard::~Keyboard() {
  if (before_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*before_);
}

}  // namespace boardtap::wire
