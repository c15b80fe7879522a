// boardtap record
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int record_main(Parser& parser);

}  // namespace boardtap::cli
