// boardtap report, boardtap annotate and boardtap export
#pragma once

#include "cli/parser.h"

namespace boardtap::cli {

int report_main(Parser& parser);
int annotate_main(Parser& parser);
int export_main(Parser& parser);

}  // namespace boardtap::cli
