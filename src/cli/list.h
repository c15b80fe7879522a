// boardtap list
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int list_main(Parser& parser);

}  // namespace boardtap::cli
