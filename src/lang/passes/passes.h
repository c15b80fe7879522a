// The front end's passes over a linked program. Each is a file of its own, and kPasses in
// lang/analyze.cc gives their order.
#pragma once

#include "lang/analysis/declarations.h"
#include "lang/analysis/warner.h"
#include "lang/front_end.h"
#include "lang/program.h"

namespace boardtap::lang {

// What a pass may consult beside the program.
struct PassContext {
  const Options& options;
  const Declarations& declarations;
  PointResolver& resolver;
  Warner& warner;
};

// Changes the program, or only checks it. Throws ScriptError.
using Pass = void(Program& program, const PassContext& context);

Pass check_probes;
Pass check_assignments;
Pass eliminate_dead_code;
Pass remove_unused;
Pass classify_globals;
Pass infer_types;
Pass check_foreach;
Pass check_regexes;
Pass complete_globals;
Pass print_unread_globals;

}  // namespace boardtap::lang
