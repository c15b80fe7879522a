// Runs a piece of work under a thread id of its own.
#pragma once

#include <functional>

namespace boardtap::agent::patcher {

// It returns once that thread is wholly gone. The caller does nothing meanwhile, so the two share
// the C library's state, and the agent needs none of its thread support.
void run_in_new_thread(std::function<void()> work);

}  // namespace boardtap::agent::patcher
