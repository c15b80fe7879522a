// The entry points of the subcommands, which main.cc lists, and what they lend each other.
#pragma once

#include <string>
#include <vector>

#include "cli/parser.h"
#include "session/run/session.h"

namespace boardtap::cli {

int annotate_main(Parser& parser);
int board_main(Parser& parser);
int build_main(Parser& parser);
int clean_main(Parser& parser);
int doctor_main(Parser& parser);
int export_main(Parser& parser);
int list_main(Parser& parser);
int profile_main(Parser& parser);
int record_main(Parser& parser);
int report_main(Parser& parser);
int run_main(Parser& parser);
int syscalls_main(Parser& parser);
int tools_main(Parser& parser);

// SystemTap's command line. `dispatch` carries out the boardtap command line that it stands for.
int stap_main(int argc, char** argv, int (*dispatch)(const std::vector<std::string>& words));

// The script is `text`, or else the file or tool that the first operand names. The other operands
// are its arguments. Throws Failure.
void read_script(const Text& text, const std::vector<std::string>& operands,
                 compile::Request& request);
// These declare the subcommand's options and parse them, for `build` too.
session::Options read_profile_options(Parser& parser);
session::Options read_record_options(Parser& parser);
// Says where a recording goes, and what command made it.
void describe_file(const Parser& parser, const std::string& path, session::RecordOptions& options);

}  // namespace boardtap::cli
