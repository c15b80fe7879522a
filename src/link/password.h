// The password of the login on a board, which its console or its sudo may ask for.
#pragma once

#include <optional>
#include <string>

#include "link/link.h"

namespace boardtap::link {

// Keeps BOARDTAP_PASSWORD from the programs that boardtap starts. Call it before any thread.
void take_password_from_environment();

class Password {
 public:
  // BOARDTAP_PASSWORD, or else what the user types after `prompt`, who is asked only once.
  // None if there is no terminal to ask at.
  std::optional<std::string> get(const std::string& prompt, const Options& options);
  // `text`, without the password that a board may have echoed in it.
  std::string hidden_in(std::string text) const;

 private:
  std::optional<std::string> text_;
};

}  // namespace boardtap::link
