// Pairs the entries and returns of system calls as they arrive, and shows each call as it ends.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "report/live/call_lines.h"

namespace boardtap::report {

class CallFollower {
 public:
  struct Options {
    std::vector<std::string> calls;  // Sorted, as in CallScript.
    bool json = false;
    bool summary = false;
    int64_t process = 0;  // The one that -p names.
  };

  CallFollower(arch::Cpu cpu, Options options)
      : cpu_(cpu), options_(std::move(options)), lines_(cpu, options_.json) {}

  // Takes what the script has printed, and gives what to show. Throws Failure.
  std::string read(std::string_view bytes);
  std::string finish();
  // In calls, what the loss of this many of the script's hits has cost. Call it after finish().
  Error describe_loss(uint64_t hits) const;
  // Whether `process` has ended, and so have its threads and children that were seen.
  bool has_ended() const { return quiet_ticks_ > 1; }

 private:
  void enter(CallRecord record);
  void leave(const CallRecord& record);
  void note_exec(const CallRecord& record);
  void announce(uint64_t now);
  void show_pending(int64_t tid);
  bool is_wanted(int64_t key) const;
  void show(const SeenCall& call);

  arch::Cpu cpu_;
  Options options_;
  CallLines lines_;
  std::string unread_;
  std::string out_;
  std::optional<uint64_t> start_;
  std::map<int64_t, SeenCall> pending_;  // By thread.
  std::set<int64_t> threads_;
  std::optional<uint64_t> made_;
  uint64_t entries_ = 0;
  uint64_t lone_entries_ = 0;  // Their returns were lost.
  uint64_t lone_returns_ = 0;  // Their entries were, so they are not shown.
  bool process_ended_ = false;
  int quiet_ticks_ = 0;
};

}  // namespace boardtap::report
