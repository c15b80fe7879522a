// boardtap record
#pragma once

#include <string>

#include "cli/parser.h"
#include "session/record/options.h"
#include "session/run/session.h"

namespace boardtap::cli {

int record_main(Parser& parser);

// Declares its options and parses them.
session::Options read_record_options(Parser& parser);
// Says where a recording goes, and what command made it.
void describe_file(const Parser& parser, const std::string& path, bool may_overwrite,
                   session::RecordOptions& options);

}  // namespace boardtap::cli
