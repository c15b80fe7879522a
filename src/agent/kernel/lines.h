// Walks the lines of a file from /proc or tracefs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

namespace boardtap::agent {

template <class Visit>
void for_each_line(const std::string& text, const Visit& visit) {
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    visit(text.substr(start, end - start));
    start = end + 1;
  }
}

}  // namespace boardtap::agent
