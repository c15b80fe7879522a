// Joins the programs on each tracepoint of system calls, which run for every call on the board.
#pragma once

#include "compile/back_end.h"

namespace boardtap::compile::bpf {

// Neighbours become one program, in their order, behind one test of the call's number.
void join_call_programs(std::vector<wire::BpfProgram>& programs, const ir::Program& script,
                        const wire::Facts& facts);

}  // namespace boardtap::compile::bpf
