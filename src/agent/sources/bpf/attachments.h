// Attaches BPF programs to their sites.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "agent/core/run.h"
#include "agent/kernel/cpu_events.h"
#include "agent/kprobes/kprobe_events.h"
#include "agent/user/family.h"
#include "agent/user/scope.h"
#include "base/file.h"
#include "base/result.h"
#include "linux/tracefs.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

class Attachments {
 public:
  Attachments(linux::Tracefs tracefs, const wire::Plan& plan, uint32_t cpus, Run& run)
      : tracefs_(std::move(tracefs)),
        plan_(plan),
        cpus_(cpus),
        kprobes_(tracefs_, plan.return_trampoline, run),
        scope_(run) {}

  // What the site's program must start with, if it is for some processes only.
  Result<std::vector<bpf_insn>> guard_for(const wire::Site& site);

  // Programs on one site run in the order that they were attached. Each must last until detach().
  // Gives false for an optional site that the kernel will not probe.
  Result<bool> attach(const wire::Site& site, const Fd& program);

  // After the last attach(). The programs must outlive this.
  void follow_files();
  user::ProbedFiles& files() { return kprobes_.files(); }

  // Removes every probe, which takes a while if there are many.
  void detach(Run& run);

  // A kprobe's hits are counted once for every program on its site.
  Result<KprobeCounts> counts() const;

 private:
  Result<bool> attach_kprobe(const wire::Site& site, const Fd& program);
  Result<bool> attach_uprobe(const wire::Site& site, const Fd& program);
  Status follow(const user::Family& family, bool forks, const wire::Site& site);
  Status attach_profile(const wire::Site& site, const Fd& program);
  Status open_event(const std::string& event, const wire::Site& site, const Fd* program,
                    const std::vector<uint32_t>* threads = nullptr);

  const linux::Tracefs tracefs_;
  const wire::Plan& plan_;
  const uint32_t cpus_;
  KprobeEvents kprobes_;
  std::map<std::string, size_t> kprobe_at_;  // By Site::probe_key(), as is `uprobes_at_`.
  user::Scope scope_;
  std::map<const std::vector<uint32_t>*, user::Family> families_;
  std::map<std::string, std::pair<size_t, size_t>> uprobes_at_;  // A range of events.
  std::vector<std::pair<const wire::Site*, const Fd*>> uprobes_;
  std::multimap<size_t, size_t> links_of_uprobe_;  // From an event to its places in `links_`.
  std::vector<uint32_t> programs_;                 // How many each kprobe has.
  std::list<CpuEvents> clocks_;                    // Of timer.profile.
  std::vector<Fd> links_;                          // After the kprobes, so that these go first.
};

}  // namespace boardtap::agent
