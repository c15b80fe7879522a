// What an older kernel's BPF cannot do at all, wherever a handler is placed.
#pragma once

#include "compile/ir/ir.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile::bpf {

// Throws PlacedFailure, naming the version of Linux that can.
void check_features(const ir::Program& program, const wire::Features& features);

}  // namespace boardtap::compile::bpf
