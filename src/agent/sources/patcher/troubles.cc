#include "agent/sources/patcher/troubles.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/sources/patcher/needs.h"
#include "agent/sources/patcher/tracer.h"
#include "base/clock.h"
#include "linux/proc.h"

namespace boardtap::agent::patch {
namespace {

constexpr int kMaxWarnings = 5;
constexpr int64_t kMaxTroubleLength = 10 * kSecond;

std::string named(pid_t pid) {
  const std::string name = linux::status_text(pid, "Name");
  return "process " + std::to_string(pid) + (name.empty() ? " " : " (" + name + ") ");
}

}  // namespace

void Troubles::tell(News kind, const std::string& text) const {
  const std::string line = static_cast<char>(kind) + text + "\n";
  [[maybe_unused]] const ssize_t put = ::write(news_, line.data(), line.size());
}

void Troubles::warn(pid_t pid, const std::string& what) {
  if (++warnings_ <= kMaxWarnings) tell(News::Warning, named(pid) + what);
}

void Troubles::warn_once(pid_t pid, const std::string& what) {
  if (std::ranges::count(warned_, static_cast<uint32_t>(pid)) > 0) return;
  warned_.push_back(static_cast<uint32_t>(pid));
  warn(pid, what);
}

void Troubles::sum_up() {
  for (const uint32_t pid : unsettled()) refuse(static_cast<pid_t>(pid));
  if (warnings_ <= kMaxWarnings) return;
  tell(News::Warning, std::to_string(warnings_ - kMaxWarnings) +
                          " more times a process was not probed, or not from its start");
}

void Troubles::note_failure(pid_t pid, const Error& error, bool is_final) {
  if (is_refused(pid)) return;
  if (!has(pid)) troubles_.push_back({.pid = pid, .since = monotonic_ns()});
  Trouble& trouble = *std::ranges::find(troubles_, pid, &Trouble::pid);
  trouble.reason = error.message;
  const bool counts = error.message != kDoesNotStop;
  if (is_final || (counts && trouble.tries + 1 == kMaxTries) ||
      monotonic_ns() > trouble.since + kMaxTroubleLength) {
    refuse(pid);
  } else if (counts) {
    trouble.tries++;
  }
}

void Troubles::refuse(pid_t pid) {
  if (!has(pid) || is_refused(pid)) return;
  Trouble& trouble = *std::ranges::find(troubles_, pid, &Trouble::pid);
  trouble.tries = kMaxTries;
  const std::string what = "cannot be probed: " + trouble.reason;
  const bool was_asked_for = pid == job_.target || is_named(job_, pid);
  was_asked_for ? tell(News::Failure, named(pid) + what) : warn(pid, what);
}

void Troubles::leave_alone(pid_t pid) {
  if (!has(pid)) troubles_.push_back({pid, kMaxTries});
}

int Troubles::tries(pid_t pid) const {
  const auto found = std::ranges::find(troubles_, pid, &Trouble::pid);
  return found != troubles_.end() ? found->tries : -1;
}

std::vector<uint32_t> Troubles::unsettled() const {
  std::vector<uint32_t> pids;
  for (const Trouble& trouble : troubles_) {
    if (trouble.tries < kMaxTries) pids.push_back(static_cast<uint32_t>(trouble.pid));
  }
  return pids;
}

void Troubles::settle(pid_t pid) {
  std::erase_if(troubles_, [&](const Trouble& trouble) { return trouble.pid == pid; });
}

void Troubles::forget(pid_t pid) {
  settle(pid);
  std::erase(warned_, static_cast<uint32_t>(pid));
}

void Troubles::forget_ended() {
  std::erase_if(warned_, [](uint32_t pid) { return ::kill(static_cast<pid_t>(pid), 0) != 0; });
  std::erase_if(troubles_, [](const Trouble& trouble) {
    return trouble.tries >= kMaxTries && ::kill(trouble.pid, 0) != 0;
  });
}

}  // namespace boardtap::agent::patch
