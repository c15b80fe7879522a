// The wording of the errors that the VM raises. vm.h declares those that the kernel raises too.
#pragma once

#include <cstdint>

#include "agent/vm/value.h"
#include "wire/plan/globals.h"

namespace boardtap::agent {

HandlerError too_many_actions(uint32_t limit, bool interruptible);
HandlerError cut_short();
HandlerError too_deep(uint32_t limit);
HandlerError out_of_stack();
HandlerError empty_statistic(const wire::Global& global);
HandlerError variance_overflow(const wire::Global& global);
HandlerError no_such_bucket(int64_t bucket, uint64_t buckets);

}  // namespace boardtap::agent
