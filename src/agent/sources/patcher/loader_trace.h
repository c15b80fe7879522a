// Follows a thread from the moment that it is caught until its loader has mapped what is probed.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "agent/sources/patcher/catchers.h"
#include "agent/sources/patcher/ptrace.h"

namespace boardtap::agent::patcher {

class LoaderTrace {
 public:
  explicit LoaderTrace(const ProcessEvent& seen);
  // Of a -c command that has yet to call execve.
  explicit LoaderTrace(pid_t command);

  pid_t pid() const { return pid_; }
  pid_t tid() const { return tid_; }
  // Where it has mapped a file.
  Word address() const { return address_; }
  // Whether code of that file may have run, on this thread or on others.
  bool is_late() const { return is_late_; }
  bool is_awaited() const { return !has_arrived_ && !is_command_; }  // It may be running that.
  bool is_fresh() const { return !is_late_ && (has_started_ || is_by_loader_); }
  bool has_started() const { return has_started_; }  // A new program.
  bool is_new_program() const { return has_started_ && !has_patched_; }
  // If it is in its loader, the patching can wait until that has closed the next file.
  bool postpone() { return is_mapping_ = was_in_loader_; }
  int64_t deadline() const { return deadline_; }

  // It has mapped something more.
  void add(const ProcessEvent& seen);

  enum class Step : uint8_t {
    Wait,    // Let it run to its execve.
    Follow,  // Let it run to its next system call.
    Patch,   // Then call goes_on().
    Leave,
    Abandon,  // Let it go, though it has mapped a file since it was last patched.
  };
  Step at(int stop);
  // Whether to follow it further, given that its process is sure to load more, or may.
  bool goes_on(bool is_loading, bool lacks_library);

 private:
  Step arrive(int stop, const Registers& now);
  bool is_in_loader(const Registers& now) const { return now.pc() - loader_ < loader_size_; }

  pid_t pid_;
  pid_t tid_;
  Word address_ = 0;
  int64_t seen_at_ = 0;
  int64_t deadline_;
  Word loader_ = 0;
  Word loader_size_ = 0;
  bool is_command_ = false;
  bool has_arrived_ = false;
  bool has_started_ = false;
  bool has_patched_ = false;
  bool was_in_loader_ = false;
  bool is_by_loader_ = false;
  bool is_mapping_ = false;  // The loader has yet to close the file.
  bool may_be_mapping_ = false;
  bool is_lingering_ = false;  // Nothing more is sure to be loaded.
  bool is_late_ = false;
};

}  // namespace boardtap::agent::patcher
