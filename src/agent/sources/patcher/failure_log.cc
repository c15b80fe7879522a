#include "agent/sources/patcher/failure_log.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/sources/patcher/needs.h"
#include "agent/sources/patcher/tracer.h"
#include "base/clock.h"
#include "linux/proc.h"

namespace boardtap::agent::patcher {
namespace {

constexpr int kMaxWarnings = 5;
constexpr int64_t kMaxTroubleLength = 10 * kSecond;

std::string named(pid_t pid) {
  const std::string name = linux::status_text(pid, "Name");
  return "process " + std::to_string(pid) + (name.empty() ? " " : " (" + name + ") ");
}

}  // namespace

void FailureLog::send(MessageKind kind, const std::string& text) const {
  const std::string line = static_cast<char>(kind) + text + "\n";
  [[maybe_unused]] const ssize_t put = ::write(messages_, line.data(), line.size());
}

void FailureLog::warn(pid_t pid, const std::string& what) {
  if (++warnings_ <= kMaxWarnings) send(MessageKind::Warning, named(pid) + what);
}

void FailureLog::warn_once(pid_t pid, const std::string& what) {
  if (std::ranges::count(warned_, pid) > 0) return;
  warned_.push_back(pid);
  warn(pid, what);
}

void FailureLog::report_totals() {
  for (const pid_t pid : unsettled()) refuse(pid);
  if (warnings_ <= kMaxWarnings) return;
  send(MessageKind::Warning, std::to_string(warnings_ - kMaxWarnings) +
                                 " more times a process was not probed, or not from its start");
}

void FailureLog::note_failure(pid_t pid, const Error& error, bool is_final) {
  if (is_refused(pid)) return;
  if (!has(pid)) entries_.push_back({.pid = pid, .since = monotonic_ns()});
  Entry& entry = *std::ranges::find(entries_, pid, &Entry::pid);
  entry.reason = error.message;
  const bool counts = error.message != kDoesNotStop;
  if (is_final || (counts && entry.tries + 1 == kMaxTries) ||
      monotonic_ns() > entry.since + kMaxTroubleLength) {
    refuse(pid);
  } else if (counts) {
    entry.tries++;
  }
}

void FailureLog::refuse(pid_t pid) {
  if (!has(pid) || is_refused(pid)) return;
  Entry& entry = *std::ranges::find(entries_, pid, &Entry::pid);
  entry.tries = kMaxTries;
  const std::string what = "cannot be probed: " + entry.reason;
  const bool was_asked_for = pid == job_.target || is_named(job_, pid);
  was_asked_for ? send(MessageKind::Failure, named(pid) + what) : warn(pid, what);
}

void FailureLog::ignore(pid_t pid) {
  if (!has(pid)) entries_.push_back({pid, kMaxTries});
}

int FailureLog::tries(pid_t pid) const {
  const auto found = std::ranges::find(entries_, pid, &Entry::pid);
  return found != entries_.end() ? found->tries : -1;
}

std::vector<pid_t> FailureLog::unsettled() const {
  std::vector<pid_t> pids;
  for (const Entry& entry : entries_) {
    if (entry.tries < kMaxTries) pids.push_back(entry.pid);
  }
  return pids;
}

void FailureLog::settle(pid_t pid) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.pid == pid; });
}

void FailureLog::forget(pid_t pid) {
  settle(pid);
  std::erase(warned_, pid);
}

void FailureLog::forget_ended() {
  std::erase_if(warned_, [](pid_t pid) { return ::kill(pid, 0) != 0; });
  std::erase_if(entries_, [](const Entry& entry) {
    return entry.tries >= kMaxTries && ::kill(entry.pid, 0) != 0;
  });
}

}  // namespace boardtap::agent::patcher
