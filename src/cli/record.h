// boardtap record
#pragma once

#include "cli/parser.h"
#include "session/session.h"

namespace boardtap::cli {

int record_main(Parser& parser);

// Declares its options and parses them.
session::Options read_record_options(Parser& parser);

}  // namespace boardtap::cli
