// Which system calls -e names.
#pragma once

#include <string>
#include <vector>

namespace boardtap::report {

// Each list holds names, wildcards and %classes, and a ! before one leaves it out. Gives the
// kernel's names, sorted. Throws Failure.
std::vector<std::string> select_calls(const std::vector<std::string>& lists);

}  // namespace boardtap::report
