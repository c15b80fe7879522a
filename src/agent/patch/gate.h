// Holds up whoever opens a probed file, as execve and the loader do, until the patcher is ready.
//
// It is a process of its own. A thread that is held up in execve has a lock that ptrace needs, so
// the patcher can come to wait for it, and the gate must then let it go.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/file.h"

namespace boardtap::agent::patch {

class Gate {
 public:
  ~Gate() { close(); }

  // False if the kernel has no fanotify permission events for those files.
  bool open(const std::vector<std::string>& paths);
  void close();

  // Readable when there is an opener. -1 if it is closed.
  int descriptor() const { return openers_.get(); }
  // The next one, or 0. It goes on at let_pass(). Before Linux 4.20, only its process is known.
  pid_t next_opener();
  bool names_threads() const { return names_threads_; }
  void let_pass(pid_t opener) const;

 private:
  pid_t pid_ = 0;
  Fd openers_;
  Fd passes_;
  bool names_threads_ = false;
};

}  // namespace boardtap::agent::patch
