// The script behind `boardtap syscalls`. call_records.h reads what it prints.
#pragma once

#include <string>
#include <vector>

namespace boardtap::report {

struct CallScript {
  std::vector<std::string> calls;  // The kernel's names. Empty for all.
  bool follows_target = false;     // Otherwise it traces the whole board.
  bool sums = false;               // It prints tallies, and no calls.
  bool ticks = false;

  std::string text() const;
};

}  // namespace boardtap::report
