// Runs a standalone file's plan, doing on the board what a host would do.
#pragma once

#include <string>

#include "base/file.h"
#include "base/result.h"
#include "standalone/payload.h"
#include "standalone/settings.h"

namespace boardtap::standalone {

// Reports every failure itself, and returns the exit status. With -D, `waiting` leads to the
// process that stays in the foreground until it reads a byte.
int run_session(Payload& payload, const Settings& settings, Fd waiting);

// "error: MESSAGE", and a note for each line of its advice.
std::string error_text(const Error& error);

}  // namespace boardtap::standalone
