// The run's private directory on the board, which holds the pushed files.
#pragma once

#include <string>

#include "base/file.h"
#include "base/result.h"
#include "wire/protocol/messages.h"

namespace boardtap::agent {

// None of these follows a symbolic link.
Fd open_directory(int parent, const std::string& name);
// A mount point fails with EBUSY, so what is mounted there is left alone.
bool remove_tree(int parent, const std::string& name);
// An agent that got SIGKILL leaves its directory, which on most boards takes up memory.
void remove_abandoned_workspaces(const std::string& parent_path);

class Workspace {
 public:
  // The directory is made in `parent`, when it is first needed.
  explicit Workspace(std::string parent);
  ~Workspace() { (void)remove(); }

  // Does nothing if it is there already.
  Status create();
  Status store(const wire::PushChunk& chunk);
  // Empty until it is made.
  const std::string& path() const { return path_; }
  // Removes the directory with all that the command left in it.
  Status remove();
  void let_go_of_parent() { parent_lock_.reset(); }

 private:
  std::string parent_;
  Fd parent_lock_;  // Shared. It keeps `boardtap clean` away.
  std::string path_;
  Fd directory_;  // Locked, to show other agents that it is in use.
  Fd file_;       // The one that is arriving.
};

}  // namespace boardtap::agent
