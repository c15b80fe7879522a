// Puts tracefs back as it was. A process of its own does it, and so even if the agent is killed.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/result.h"

namespace boardtap::agent {

struct UndoStep {
  enum class Action : uint8_t { Set, Append, RemoveFolder };

  Action action = Action::Set;
  std::string name;
  std::string value;
};

class Undo {
 public:
  ~Undo() { (void)run(); }

  // Call it before the first change.
  Status arm(const std::vector<UndoStep>& steps);
  // Takes the steps, in order. Close the buffers' files first. It fails if a Set does.
  Status run();

 private:
  Fd to_keeper_;
  pid_t keeper_ = -1;
};

}  // namespace boardtap::agent
