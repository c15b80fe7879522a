// Works out which of a run's stubs a process lacks.
#pragma once

#include <string>
#include <vector>

#include "agent/sources/patcher/job.h"

namespace boardtap::agent::patcher {

struct Needs {
  struct Install {
    const wire::StubImage* image;
    Word bias;
    Word start;  // Of the mapping of its code.
    Word end;
  };
  std::vector<Install> installs;  // A guard comes before what it guards.
  bool is_loading = false;        // The loader has yet to map something that is sure to come.
  bool awaits_guard = false;      // That is the guard, and a stub has thunks.
  bool lacks_library = false;
  std::string unguarded;    // Why the guard would not see it ask for seccomp.
  std::string obstacle;     // Why it cannot be probed.
  std::string other_build;  // A probed path, at which it has mapped something else.
  std::string replaced;     // A probed program, whose code it has replaced by a copy of its own.
};

// `is_in_target` is true of every process in a run that has no target.
bool is_in_scope(const Job& job, pid_t pid, bool is_in_target);
bool is_named(const Job& job, pid_t pid);  // By process(PID).
Needs needs_of(const Job& job, PatchedProcess& process, bool is_in_target);

}  // namespace boardtap::agent::patcher
