// Keeps a plan's stubs in the processes that it probes.
//
// A second process does the work. So no program waits for an agent that is waiting for its link,
// and the patches come out even if the agent is killed.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "agent/core/liveness.h"
#include "agent/sources/bpf/probes.h"
#include "base/file.h"
#include "base/result.h"

namespace boardtap::agent::patch {

class Patcher {
 public:
  // It returns once the processes that are running are patched. With
  // `is_command`, the target has yet to call execve.
  static Result<std::unique_ptr<Patcher>> start(const wire::StubPlan& stubs, Run& run,
                                                bool is_command, uint32_t cpus);
  // Takes the patches out.
  ~Patcher();

  // Call deliver() when it is readable. That fails if a process that the user named cannot be
  // probed.
  int descriptor() const { return news_.get(); }
  Status deliver() { return listen(false); }
  Status finish();

 private:
  explicit Patcher(Run& run) : run_(run) {}
  Status listen(bool waits);

  Run& run_;
  pid_t pid_ = 0;
  Heartbeat heartbeat_;
  Fd life_;  // Closing it ends the patcher.
  Fd news_;
  bool is_ready_ = false;
};

// Takes out the patches that killed runs have left. Gives whether there were any.
bool remove_leftovers();

}  // namespace boardtap::agent::patch
