// Works out which hits a handler would do nothing for, so that the kernel can drop them.
#pragma once

#include "compile/capture/value_analysis.h"
#include "compile/ir/ir.h"
#include "wire/plan/capture_plan.h"

namespace boardtap::compile::capture {

wire::HitFilter filter_of(const Node& body, const HandlerValues& found);

wire::HitFilter either(wire::HitFilter a, wire::HitFilter b);

}  // namespace boardtap::compile::capture
