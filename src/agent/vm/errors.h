// The wording of handlers' errors, which is the same whether they run in the VM or in the kernel.
#pragma once

#include <cstdint>

#include "agent/vm/value.h"
#include "wire/plan/globals.h"

namespace boardtap::agent {

HandlerError division_by_zero(wire::Place place);
HandlerError array_full(const wire::Global& global, wire::Place place);
HandlerError read_fault(bool user, uint64_t address, wire::Place place = wire::kNoPlace);
HandlerError too_many_actions(uint32_t limit, bool interruptible);
HandlerError cut_short();
HandlerError too_deep(uint32_t limit);
HandlerError out_of_stack();
HandlerError empty_statistic(const wire::Global& global);
HandlerError variance_overflow(const wire::Global& global);
HandlerError no_such_bucket(int64_t bucket, uint64_t buckets);

}  // namespace boardtap::agent
