// Kprobes and uprobes defined through tracefs, which alone can give a return probe more than a few
// slots.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/core/run.h"
#include "agent/user/probed_files.h"
#include "base/result.h"
#include "linux/tracefs.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

class MissedReturns;

struct KprobeCount {
  const wire::Site* site = nullptr;
  uint64_t hits = 0;
  uint64_t missed = 0;  // Hits that the kernel could not handle.
};
using KprobeCounts = std::vector<KprobeCount>;

class KprobeEvents {
 public:
  // First removes the definitions and instances that killed agents left. `tracefs` must outlive it.
  // `return_trampoline` is as in wire::Plan.
  KprobeEvents(const linux::Tracefs& tracefs, int64_t return_trampoline, Run& run);
  ~KprobeEvents();

  // None may be in use.
  void remove_all(const std::function<void(size_t removed)>& before_each = {});

  // Gives the new event's number, counting from 0. On failure, errno is the kernel's reason.
  // `site` must outlive this. `fetch_arguments` are in the syntax of kprobe_events.
  // A return probe with no `active_returns` has the kernel's few, and its misses are not watched.
  Result<size_t> define(const wire::Site& site, uint32_t active_returns,
                        const std::string& fetch_arguments = "");
  // Likewise for a uprobe, whose return has an event for each of its exits. They end at size().
  Result<size_t> define_in_program(const wire::Site& site, const std::string& fetch_arguments = "");

  user::ProbedFiles& files() { return files_; }

  size_t size() const { return sites_.size(); }
  // "boardtap/btPID_N", its folder under events/.
  std::string name(size_t event) const;

  // One for each event. Call it at the start of the run and at its end.
  Result<KprobeCounts> counts() const;

 private:
  Status watch_for_misses(const wire::Site& site);

  const linux::Tracefs& tracefs_;
  std::string prefix_;
  int64_t return_trampoline_;  // 0 if missed returns are not to be counted.
  Run& run_;
  user::ProbedFiles files_{run_};
  // What kprobe_profile first said. The calls before that are no part of the run.
  mutable KprobeCounts first_counts_;
  std::unique_ptr<MissedReturns> missed_returns_;
  std::vector<const wire::Site*> sites_;
};

// Removes the definitions and instances that killed agents left, and says how many there were.
size_t sweep_tracefs(const linux::Tracefs& tracefs);

// How many calls may be in progress at once under a return probe.
uint32_t active_returns(const wire::Plan& plan, const wire::Site& site);

// Warns of the hits that kprobes missed between two counts, if there were any. Events that were
// added meanwhile are the uprobes of updated files, which miss nothing.
void report_misses(Run& run, const KprobeCounts& before, KprobeCounts after);

// Warns of the optional sites that the kernel refused. Fails if it refused all `total`.
Status report_refusals(Run& run, const std::vector<const wire::Site*>& refused, size_t total);

}  // namespace boardtap::agent
