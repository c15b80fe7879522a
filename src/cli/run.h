// boardtap run
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int run_main(Parser& parser);

}  // namespace boardtap::cli
