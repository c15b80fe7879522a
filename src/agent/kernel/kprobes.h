// Kprobes made through tracefs, which alone can give a return probe more than a few slots.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "agent/kernel/tracefs.h"
#include "base/file.h"
#include "base/result.h"
#include "wire/plan.h"

namespace boardtap::agent {

class Kprobes {
 public:
  // First removes the definitions that killed agents left behind.
  explicit Kprobes(Tracefs tracefs);
  Kprobes(const Kprobes&) = delete;
  Kprobes& operator=(const Kprobes&) = delete;
  ~Kprobes();

  // Programs on one site share a kprobe, and run in the order that they were attached.
  // Gives false for an optional site that the kernel will not probe.
  Result<bool> attach(const wire::Site& site, uint32_t active_returns, const Fd& program);

  struct Tally {
    uint64_t runs = 0;             // Hits, each counted once for every program on its site.
    std::vector<uint64_t> missed;  // For each kprobe: hits that the kernel could not handle.
  };
  Result<Tally> tally() const;
  const wire::Site& site(size_t kprobe) const { return *events_[kprobe].site; }

 private:
  struct Event {
    const wire::Site* site = nullptr;
    uint64_t id = 0;
    std::vector<Fd> attachments;
  };

  std::string name(size_t event) const;
  Status define(const wire::Site& site, uint32_t active_returns);
  void sweep() const;

  Tracefs tracefs_;
  std::string prefix_;
  std::vector<Event> events_;
  std::map<std::pair<int64_t, wire::Trigger>, size_t> by_site_;
};

}  // namespace boardtap::agent
