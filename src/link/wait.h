// Waiting that the user can see and can interrupt.
#pragma once

#include <chrono>
#include <string>

#include "base/file.h"
#include "link/link.h"

namespace boardtap::link {

class Deadline {
 public:
  explicit Deadline(std::chrono::milliseconds span) : end_(Clock::now() + span) {}
  bool passed() const { return Clock::now() >= end_; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point end_;
};

void tell(const Progress& progress, const std::string& line);

// Waits a moment at most for poll() `events` on `fd`, and says whether they came.
// Throws Failure if the user has interrupted.
bool await(int fd, short events, const Options& options);
void pause_briefly(const Options& options);
// Reads up to a newline, and no further. False if the file ends first.
bool read_line(int fd, std::string& line, const Options& options);

// Holds an exclusive lock on `path` until the result, and each copy in a child, is closed.
// Shows `waiting` if another process has it.
Fd lock_file(const std::filesystem::path& path, const std::string& waiting, const Options& options);
// Likewise, for a file that is open. `name` stands for it in messages.
void lock(const Fd& file, const std::string& name, const std::string& waiting,
          const Options& options);
bool is_locked(const std::filesystem::path& path);

}  // namespace boardtap::link
