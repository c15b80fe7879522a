#include "report/live/call_follower.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "arch/host/system_call_table.h"

namespace boardtap::report {
namespace {

// A call that has taken this long is shown before it ends.
constexpr uint64_t kTimeout = 200'000'000;

}  // namespace

std::string CallFollower::read(std::string_view bytes) {
  unread_ += bytes;
  std::string_view rest = unread_;
  while (std::optional<CallRecord> record = take_call_record(rest, arch::traits(cpu_).word_size)) {
    switch (record->kind) {
      case CallRecord::Kind::Entry:
        enter(std::move(*record));
        break;
      case CallRecord::Kind::Return:
        leave(*record);
        break;
      case CallRecord::Kind::Exec:
        note_exec(*record);
        break;
      case CallRecord::Kind::Fork:
        if (options_.process != 0) threads_.insert(record->tid);
        break;
      case CallRecord::Kind::Exit:
        process_ended_ |= record->tid == options_.process;
        threads_.erase(record->tid);
        show_pending(record->tid);
        break;
      case CallRecord::Kind::Tally:
        if (is_wanted(record->key)) lines_.count(record->key, record->tally);
        break;
      case CallRecord::Kind::Total:
        made_ = record->time;
        break;
      case CallRecord::Kind::Tick:
        // A thread that calls exec takes the first one's id, a moment after that has ended.
        quiet_ticks_ = process_ended_ && threads_.empty() ? quiet_ticks_ + 1 : 0;
        if (!options_.json && !options_.summary) announce(record->time);
        break;
    }
  }
  unread_.erase(0, unread_.size() - rest.size());
  return std::exchange(out_, {});
}

std::string CallFollower::finish() {
  while (!pending_.empty()) show_pending(pending_.begin()->first);
  return std::exchange(out_, {}) + (options_.summary ? lines_.summary() : "");
}

Error CallFollower::describe_loss(uint64_t hits) const {
  const auto calls = [](uint64_t count) {
    return fmt::format("{} {}", count, count == 1 ? "call" : "calls");
  };
  // With no BPF the agent does the counting, and it is the agent that picks out the wanted calls.
  const uint64_t records = hits + lone_returns_ - std::min(hits, lone_entries_);
  std::string text = made_ > entries_
                         ? "lost " + calls(*made_ - entries_)
                         : "lost up to " + calls(records / 2) + " of any process, selected or not";
  if (lone_entries_ > 0) text += fmt::format(", and the end of {} more", lone_entries_);
  return {text + ": they came faster than the agent could read them",
          "raise each CPU's buffer with -s MB, or choose fewer calls with -e"};
}

void CallFollower::enter(CallRecord record) {
  const int64_t tid = record.tid;
  if (!start_) start_ = record.time;
  if (options_.process != 0) threads_.insert(tid);
  entries_++;
  lone_entries_ += pending_.count(tid);
  show_pending(tid);
  const arch::SystemCall* call = arch::find_system_call(cpu_, record.key);
  pending_[tid] = {std::move(record)};
  if (call != nullptr && call->never_returns) show_pending(tid);
}

void CallFollower::leave(const CallRecord& record) {
  const auto entry = pending_.find(record.tid);
  if (entry == pending_.end() || entry->second.record.key != record.key) {
    lone_entries_ += pending_.count(record.tid);
    lone_returns_++;
    return show_pending(record.tid);
  }
  SeenCall call = std::move(pending_.extract(entry).mapped());
  call.duration = record.time - std::min(call.record.time, record.time);
  call.record.result = record.result;
  // What was not in memory at the entry has been brought in by the call itself.
  for (size_t slot = 0; slot < record.slots.size(); slot++) {
    std::string& seen = call.record.slots[slot];
    const bool is_bytes = slot >= wire::kData;
    if (seen.empty() || (is_bytes && seen.size() < record.slots[slot].size())) {
      seen = record.slots[slot];
    }
  }
  show(call);
}

void CallFollower::note_exec(const CallRecord& record) {
  const int64_t old_tid = record.pid;
  if (options_.process != 0) {
    threads_.erase(old_tid);
    threads_.insert(record.tid);
  }
  const auto entry = pending_.find(old_tid);
  if (entry == pending_.end()) return;
  CallRecord& call = entry->second.record;
  const std::string name = lines_.name_of(call.key);
  if (name == "execve" && call.slots[0].empty()) call.slots[0] = record.slots[0];
  // Its return will be under another id, which knows of no entry.
  if (old_tid != record.tid && name.starts_with("execve")) {
    leave({.time = record.time, .tid = old_tid, .key = call.key});
  }
}

void CallFollower::announce(uint64_t now) {
  for (auto& [tid, call] : pending_) {
    if (call.was_announced || call.record.time + kTimeout > now) continue;
    show(call);
    call.was_announced = true;
  }
}

void CallFollower::show_pending(int64_t tid) {
  const auto entry = pending_.extract(tid);
  if (entry && !entry.mapped().was_announced) show(entry.mapped());
}

// A script's name for a call can stand for newer ones too.
bool CallFollower::is_wanted(int64_t key) const {
  return options_.calls.empty() || std::ranges::binary_search(options_.calls, lines_.name_of(key));
}

void CallFollower::show(const SeenCall& call) {
  if (is_wanted(call.record.key)) out_ += lines_.line(call, start_.value_or(call.record.time));
}

}  // namespace boardtap::report
