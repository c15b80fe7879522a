// boardtap tools: the scripts of examples/, which boardtap run takes by name.
#pragma once

#include <string>

#include "cli/parser.h"
#include "lang/source.h"

namespace boardtap::cli {

int tools_main(Parser& parser);

// The file of this name, or if there is none, the tool. Throws Failure.
lang::Source read_script_or_tool(const std::string& name);

}  // namespace boardtap::cli
