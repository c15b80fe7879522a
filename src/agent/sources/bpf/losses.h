// Counts what the kernel's side of a run did not deliver, and tells the user.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "agent/core/run.h"
#include "agent/kernel/bpf.h"
#include "agent/sources/bpf/attachments.h"
#include "wire/plan/plan.h"
#include "wire/runtime/cells.h"

namespace boardtap::agent {

class Losses {
 public:
  Losses(const wire::Plan& plan, const std::vector<Map>& maps, const Attachments& attachments,
         Run& run)
      : plan_(plan), maps_(maps), attachments_(attachments), run_(run) {}

  Status start();
  uint64_t dropped() const;
  // Of the records `received`, `spilled` came through the spill map.
  Status report(size_t buffer_size, uint64_t received, uint64_t spilled,
                uint64_t overlong_loops) const;

 private:
  Result<wire::Counters> counters() const;

  const wire::Plan& plan_;
  const std::vector<Map>& maps_;
  const Attachments& attachments_;
  Run& run_;
  uint64_t runs_before_ = 0;
  KprobeCounts before_;
};

}  // namespace boardtap::agent
