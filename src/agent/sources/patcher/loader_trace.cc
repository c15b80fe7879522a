#include "agent/sources/patcher/loader_trace.h"

#include <utility>

#include "agent/sources/patcher/calls.h"
#include "agent/sources/patcher/job.h"
#include "base/clock.h"
#include "linux/maps.h"

namespace boardtap::agent::patcher {
namespace {

// Between two system calls of a loader, when it is sure to load more and when it may have finished.
constexpr int64_t kLongPause = 10 * kSecond;
constexpr int64_t kShortPause = kSecond;
// A thread that is still in its loader so soon has not been out of it.
constexpr int64_t kPrompt = 20 * kMillisecond;

}  // namespace

LoaderTrace::LoaderTrace(const ProcessEvent& seen)
    : pid_(seen.pid),
      tid_(seen.tid),
      address_(seen.address),
      seen_at_(seen.time),
      deadline_(monotonic_ns() + kLongPause) {}

LoaderTrace::LoaderTrace(pid_t command)
    : pid_(command), tid_(command), deadline_(kNever), is_command_(true) {}

void LoaderTrace::add(const ProcessEvent& seen) {
  // It has had the time to unload the file and load it again.
  is_late_ |= !has_arrived_ && seen.address == address_;
  address_ = seen.address;
  is_mapping_ = is_by_loader_ = has_arrived_;
}

LoaderTrace::Step LoaderTrace::arrive(int stop, const Registers& now) {
  const PatchedProcess process(tid_);
  if (const linux::Mapping* loader = process.loader()) {
    loader_ = static_cast<Word>(loader->start);
    loader_size_ = static_cast<Word>(loader->end - loader->start);
  }
  // The kernel starts a program with 0 in its link register.
  has_started_ =
      event_of(stop) == PTRACE_EVENT_EXEC || (now.link() == 0 && process.threads().size() == 1);
  const bool is_prompt = is_in_loader(now) && monotonic_ns() < seen_at_ + kPrompt;
  const bool is_at_call = call_in(now).is(Call::kMaps) && (now.r[0] == address_ || now.r[0] == 0);
  is_late_ |= !has_started_ && !is_at_call && !is_prompt;
  was_in_loader_ = is_in_loader(now);
  is_by_loader_ = !has_started_ && was_in_loader_;
  is_mapping_ = is_by_loader_ && is_at_call;
  may_be_mapping_ = is_by_loader_ && !is_at_call;
  return is_mapping_ ? Step::Follow : Step::Patch;
}

LoaderTrace::Step LoaderTrace::at(int stop) {
  if (is_command_ && !has_arrived_ && event_of(stop) != PTRACE_EVENT_EXEC) return Step::Wait;
  Registers now;
  if (!get_registers(tid_, now)) return Step::Leave;
  const bool is_overdue = monotonic_ns() > std::exchange(deadline_, monotonic_ns() + kLongPause);
  if (!std::exchange(has_arrived_, true)) return arrive(stop, now);
  const Call call = call_in(now);
  const bool is_entry = stop == kCallStop && !now.is_exit();
  if (is_overdue || (is_entry && (!call.is(Call::kLoads) || !is_in_loader(now)))) {
    return is_mapping_ ? Step::Abandon : Step::Leave;
  }
  // Another thread's patching may have taken it past the exit from the call.
  if (is_entry || !call.is(Call::kCloses)) {
    if (!is_mapping_ && is_lingering_) deadline_ = monotonic_ns() + kShortPause;
    return Step::Follow;
  }
  is_mapping_ = may_be_mapping_ = false;
  was_in_loader_ = true;
  return Step::Patch;
}

// A command's libraries would be caught as any others are, but this does not rest on a race.
bool LoaderTrace::goes_on(bool is_loading, bool lacks_library) {
  has_patched_ = true;
  is_late_ = false;
  is_lingering_ = !is_loading;
  if (is_lingering_) deadline_ = monotonic_ns() + kShortPause;
  return loader_size_ != 0 && (is_loading || may_be_mapping_ || (is_command_ && lacks_library));
}

}  // namespace boardtap::agent::patcher
