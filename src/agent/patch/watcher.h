// The work of the patcher's process: finds the processes that a run probes, now and as they come.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "wire/user_plan.h"

namespace boardtap::agent::patch {

// A file on the board.
struct Identity {
  std::string path;  // With its links followed.
  uint64_t inode = 0;
};

struct Job {
  wire::UserPlan plan;
  std::vector<Identity> files;  // For each image: its file, and then its program.
  pid_t target = 0;             // Of -c or -x. With none, every process is probed.
  uint32_t token = 0;
};

// The first character of each line that the patcher sends to the agent.
enum class News : char { Ready = 'R', Detail = 'D', Warning = 'W', Failure = 'F' };

// Keeps processes patched until the pipe `life` closes, and then takes the patches out.
void watch(const Job& job, int life, int news);

}  // namespace boardtap::agent::patch
