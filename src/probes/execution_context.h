// Which sites are known to run only in process context, and never in an interrupt.
#pragma once

#include "symbols/kernel/kernel.h"
#include "wire/plan/site.h"

namespace boardtap::probes {

// Any, for all but the functions and tracepoints that are listed here.
wire::ExecutionContext execution_context(const wire::Site& site, symbols::Kernel& kernel);

}  // namespace boardtap::probes
