// boardtap board
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int board_main(Parser& parser);

}  // namespace boardtap::cli
