// boardtap build: one file that runs on a board with no host.
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int build_main(Parser& parser);

}  // namespace boardtap::cli
