// boardtap under the name stap: SystemTap's command line, put into boardtap's own words.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace boardtap::cli {

bool is_called_as_stap(std::string_view program);

// `dispatch` carries out a command line of boardtap's. Returns the exit status, or throws.
int stap_main(int argc, char** argv, int (*dispatch)(const std::vector<std::string>& words));

}  // namespace boardtap::cli
