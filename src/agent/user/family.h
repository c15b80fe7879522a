// Keeps the handlers of uprobes to some processes and all that they start.
//
// A perf event that children inherit would do that with no cost to other processes. But the
// scheduler swaps such events between relatives, and one that ends then takes another's probes
// away.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/kernel/bpf.h"

namespace boardtap::agent::user {

class Family {
 public:
  static Result<Family> of(const std::vector<uint32_t>& threads);

  // For the start of a program: ends it in any other process.
  std::vector<bpf_insn> guard() const;
  // The programs for sched_process_fork and sched_process_free, given where each has its thread's
  // id.
  std::vector<bpf_insn> on_fork(int16_t child_at) const;
  std::vector<bpf_insn> on_free(int16_t thread_at) const;

 private:
  explicit Family(Map members) : members_(std::move(members)) {}

  // Calls a helper with the map and the key in r0. Its third argument is that key too.
  void add_call(bpf_func_id helper, std::vector<bpf_insn>& code) const;

  Map members_;
};

}  // namespace boardtap::agent::user
