#include "cli/run.h"

namespace boardtap::cli {

int run_main(Parser& parser) {
  parser.usage({"[OPTIONS] SCRIPT [ARGUMENT...]"});
  parser.parse();
  parser.refuse("this build cannot run scripts");
}

}  // namespace boardtap::cli
