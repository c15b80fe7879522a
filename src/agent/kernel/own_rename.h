// A harmless way for the agent to fire a tracepoint, for its trials of the kernel.
#pragma once

#include <sys/prctl.h>

namespace boardtap::agent {

// Fires task/task_rename, by giving this thread the name that it has.
inline void rename_self() {
  char name[16] = {};
  ::prctl(PR_GET_NAME, name);
  ::prctl(PR_SET_NAME, name);
}

}  // namespace boardtap::agent
