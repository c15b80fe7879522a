// Text on its way to a shell, and text from a board or a tool on its way to the user.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unicode.h"

namespace boardtap::link {

// One word for a POSIX shell, whatever `text` holds.
std::string shell_word(std::string_view text);

// The last lines that are not blank, escaped and cut to a length fit for a message.
std::vector<std::string> last_lines(std::string_view text, size_t count);

// Nothing unless `text` is a decimal number from 1 to `highest`.
std::optional<int> positive_number(std::string_view text, int highest);

}  // namespace boardtap::link
