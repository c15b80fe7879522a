// The processes that the patcher has failed to probe, and what it tells the agent.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "agent/sources/patcher/job.h"
#include "base/result.h"

namespace boardtap::agent::patcher {

class FailureLog {
 public:
  FailureLog(const Job& job, int messages) : job_(job), messages_(messages) {}

  void send(MessageKind kind, const std::string& text) const;
  // Only the first few are told one by one, and report_totals() counts the rest.
  void warn(pid_t pid, const std::string& what);
  void warn_once(pid_t pid, const std::string& what);
  // Refuses each process that is still being tried.
  void report_totals();

  // A process is tried again until it is refused: now with `is_final`, or else after a while.
  void note_failure(pid_t pid, const Error& error, bool is_final);
  void refuse(pid_t pid);
  void ignore(pid_t pid);  // With no word of it.
  bool has(pid_t pid) const { return tries(pid) >= 0; }
  bool is_refused(pid_t pid) const { return tries(pid) >= kMaxTries; }
  int tries(pid_t pid) const;  // -1 if it has not failed.
  std::vector<pid_t> unsettled() const;

  void settle(pid_t pid);
  void forget(pid_t pid);  // It runs another program, or the number is another's.
  void forget_ended();

 private:
  static constexpr int kMaxTries = 100;

  struct Entry {
    pid_t pid = 0;
    int tries = 0;
    std::string reason;
    int64_t since = 0;
  };

  const Job& job_;
  const int messages_;
  std::vector<Entry> entries_;
  std::vector<pid_t> warned_;
  int warnings_ = 0;
};

}  // namespace boardtap::agent::patcher
