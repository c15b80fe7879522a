// boardtap syscalls
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int syscalls_main(Parser& parser);

}  // namespace boardtap::cli
