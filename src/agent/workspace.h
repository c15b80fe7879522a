// The run's private directory on the board, which holds the pushed files.
#pragma once

#include <string>
#include <utility>

#include "base/file.h"
#include "base/result.h"
#include "wire/messages.h"

namespace boardtap::agent {

class Workspace {
 public:
  // The directory is made in `parent`, when it is first needed.
  explicit Workspace(std::string parent) : parent_(std::move(parent)) {}
  ~Workspace() { (void)remove(); }

  // Does nothing if it is there already.
  Status create();
  Status store(const wire::PushChunk& chunk);
  // Empty until it is made.
  const std::string& path() const { return path_; }
  // Removes the directory with all that the command left in it.
  Status remove();

 private:
  std::string parent_;
  std::string path_;
  Fd directory_;  // Locked, to show other agents that it is in use.
  Fd file_;       // The one that is arriving.
};

}  // namespace boardtap::agent
