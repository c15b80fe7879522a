// Child processes that do not outlive their owner.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace boardtap::link {

struct Pipe {
  Pipe();
  Fd reader;
  Fd writer;
};

// Keeps what a child writes, in memory and up to a limit, and never makes it wait.
class Log {
 public:
  Log();
  // Kept in a file instead.
  explicit Log(const std::string& path);
  int fd() const { return file_.get(); }
  std::string text() const;

 private:
  Fd file_;
};

enum class Bond {
  Foreground,  // Shares our process group, and so the terminal and its signals.
  Background,  // Has a process group of its own, which Ctrl-C does not reach.
  Detached,    // Has a session of its own, and is not ended by our death.
};

struct Command {
  std::vector<std::string> words;
  std::string package;  // The Debian package to suggest if the program is missing.
  std::string folder;   // Where it runs, if not here.
  Bond bond = Bond::Background;
  int input = -1;  // Each stream is /dev/null unless it is given.
  int output = -1;
  int errors = -1;
  int inherited = -1;  // One more descriptor that stays open in the child.
  // If set, the child runs this in place of a program, and exits with what it returns.
  std::function<int()> function;
};

class Process {
 public:
  // Throws Failure if the program cannot be started.
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool ended();
  bool wait_for(std::chrono::milliseconds span);
  // Whether it has been stopped, since the last call, for using the terminal from the background.
  bool asked_for_terminal();
  // Once it has ended: its status as a shell would give it, and the same in words.
  int status() const;
  std::string ending() const;
  // Lets it run on after this object is gone.
  void release() { released_ = true; }

 private:
  void send(int signal) const;

  pid_t pid_ = -1;
  Bond bond_;
  std::optional<int> wait_status_;
  bool asked_for_terminal_ = false;
  bool released_ = false;
};

}  // namespace boardtap::link
