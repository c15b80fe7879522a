// boardtap clean
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int clean_main(Parser& parser);

}  // namespace boardtap::cli
