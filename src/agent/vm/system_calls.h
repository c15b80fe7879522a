// The intrinsics that name and show system calls.
#pragma once

#include "agent/vm/intrinsics.h"

namespace boardtap::agent {

void call_name(IntrinsicCall& call);
void call_number(IntrinsicCall& call);
void call_text(IntrinsicCall& call);

}  // namespace boardtap::agent
