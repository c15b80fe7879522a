// What the patcher's process is to do, and how it answers.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "agent/process/patched_process.h"
#include "wire/plan/user_plan.h"

namespace boardtap::agent::patcher {

using arch::Word;
using process::PatchedProcess;
using process::Stub;

// A file on the board.
struct Identity {
  std::string path;  // With its links followed. Another file may have taken its place.
  uint64_t inode = 0;
  std::string fingerprint;
};

struct Job {
  const wire::StubPlan& plan;
  std::vector<Identity> files;  // For each image: its file, and then its program.
  pid_t target = 0;             // Of -c or -x. With none, every process is probed.
  bool is_command = false;      // The target has yet to call execve.
  uint32_t token = 0;
  uint32_t cpus = 0;

  const Identity& file_of(const wire::StubImage& image) const {
    return files[2 * number_of(image)];
  }
  const Identity& program_of(const wire::StubImage& image) const {
    return files[2 * number_of(image) + 1];
  }
  size_t number_of(const wire::StubImage& image) const {
    return static_cast<size_t>(&image - plan.images.data());
  }
};

// The first character of each line that the patcher sends to the agent.
enum class MessageKind : char { Ready = 'R', Detail = 'D', Warning = 'W', Failure = 'F' };

}  // namespace boardtap::agent::patcher
