// Runs the language's front end against a board's probe points, and lowers the result.
#pragma once

#include "compile/compile.h"
#include "compile/defines.h"
#include "lang/program.h"

namespace boardtap::compile {

struct Lowered {
  lang::Program script;
  Defines defines;
  Places places;
  ir::Program program;
  wire::Features features;  // The board is asked for them only if the script has a kernel probe.
};

Lowered lower_script(const Request& request, const Board& board, symbols::Kernel& kernel,
                     lang::Warnings& warnings);

}  // namespace boardtap::compile
