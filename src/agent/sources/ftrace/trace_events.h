// Has ftrace record a plan's probes: defines their events, sets their filters and turns them on.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "agent/core/run.h"
#include "agent/kernel/cpu_events.h"
#include "agent/kernel/instance.h"
#include "agent/kernel/own_processes.h"
#include "agent/kernel/symbols.h"
#include "agent/kprobes/kprobe_events.h"
#include "agent/sources/ftrace/layout.h"
#include "agent/user/scope.h"
#include "wire/protocol/facts.h"

namespace boardtap::agent::ftrace {

struct Probe {
  const wire::CaptureProbe* plan = nullptr;
  const wire::Site* site = nullptr;
  Layout layout;
  bool is_target_only = false;
  // Of a uprobe that is not for every process: the threads that it is for, with their offspring.
  const std::vector<uint32_t>* scope = nullptr;
  // Of a probe on the trigger of stubs: what a hit has for its selector, less the handler's number.
  uint32_t first_selector = 0;
  uint32_t selector_fetch = 0;
  bool pairs_calls = false;
  bool is_only_for_return = false;  // An entry that the script has only as @entry.
  uint32_t function = 0;            // The same for the entry and the return of one function.
  // At an entry that runs after the return probe: the link register if that took the call.
  uint64_t trampoline = 0;
};

// What a record of one event stands for.
struct RecordOrigin {
  const Probe* probe = nullptr;  // Null for the event on kFaultFunction.
  uint32_t start = 0;  // Where its first argument is. That differs between the exits of a function.
  // The record is of this, in place of the hit's own. `start` is then where its strings are.
  const Layout::Companion* companion = nullptr;
};

class TraceEvents {
 public:
  TraceEvents(const linux::Tracefs& tracefs, const wire::Plan& plan, const wire::Facts& facts,
              Run& run);

  // Nothing is recorded until instance().record(true).
  Status attach(uint64_t buffer_size);

  // Removes every probe, which takes a while if there are many.
  ~TraceEvents();

  Instance& instance() { return instance_; }
  const Instance& instance() const { return instance_; }
  const std::vector<Probe>& probes() const { return probes_; }
  user::ProbedFiles& files() { return kprobes_.files(); }
  // It has each hit once and is never read. Null unless a hit can take several of instance()'s
  // records, which would leave no telling how many hits those that are lost stand for.
  const Instance* tally() const { return has_tally_ ? &tally_ : nullptr; }
  const std::string& tally_folder() const { return tally_.folder(); }
  const OwnProcesses& own() const { return own_; }
  // Null for an event that is not ours.
  const RecordOrigin* origin(uint32_t event) const;
  // Those of each probe's own kprobe, if it has one.
  Result<KprobeCounts> counts() const;

 private:
  Status aim_at_trigger(Probe& probe) const;
  Status prepare(Probe& probe);
  Status check_reads(const Probe& probe) const;
  // These leave errno as the kernel's reason for refusing a site.
  Status attach_kprobe(Probe& probe);
  Status attach_uprobe(Probe& probe);
  // Each of these notes what the event's records are, and sets its filter. The first gives that.
  Result<std::string> set_up_hits(Probe& probe, const std::string& event);
  Status set_up_companion(const Probe& probe, const Layout::Companion& companion,
                          const std::string& event, const std::string& filter);
  Status attach_tracepoint(Probe& probe);
  Status attach_all();
  void try_order_of_returns();
  Status watch_faults();
  Status add_to_tally(const Probe& probe, const std::string& event, const std::string& filter);
  Status set_filter(const std::string& event, const std::string& text, bool needs_one);
  Status copy_user_stack(const Probe& probe, uint32_t event);
  void follow_files();
  Status keep_tracepoints_on();
  Status follow_target();

  const linux::Tracefs& tracefs_;
  const wire::Plan& plan_;
  const wire::Facts& facts_;
  Run& run_;
  const OwnProcesses own_;
  user::Scope scope_{run_};
  FetchSupport support_;
  wire::Site trial_site_;
  wire::Site trial_return_site_;
  wire::Site fault_site_;
  AnchorAddresses anchors_{plan_.anchors};
  std::vector<Probe> probes_;
  std::map<uint32_t, RecordOrigin> origins_;
  std::map<size_t, size_t> probe_of_kprobe_;
  std::vector<Fd> tracepoints_;
  std::map<uint32_t, std::list<CpuEvents>> stack_events_;  // By the id of their tracepoint.
  KprobeEvents kprobes_;
  Instance instance_;
  Instance tally_;
  bool has_tally_ = false;
};

}  // namespace boardtap::agent::ftrace
