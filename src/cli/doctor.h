// boardtap doctor: what a board or a kernel can do, and what would mend the rest.
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int doctor_main(Parser& parser);

}  // namespace boardtap::cli
