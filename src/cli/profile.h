// `boardtap profile`
#pragma once

#include "cli/parser.h"
#include "session/run/session.h"

namespace boardtap::cli {

int profile_main(Parser& parser);
// Declares its options and parses them.
session::Options read_profile_options(Parser& parser);

}  // namespace boardtap::cli
