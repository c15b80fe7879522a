// Moves globals between the VM and the kernel's maps.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/core/run.h"
#include "agent/kernel/bpf.h"
#include "agent/vm/vm.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

class SharedGlobals {
 public:
  // Whether every cell and key lies within its map. The rest relies on it.
  static bool fits(const wire::Plan& plan, uint32_t cpus);

  SharedGlobals(const wire::Plan& plan, const std::vector<Map>& maps, Vm& vm, Run& run)
      : plan_(plan), maps_(maps), vm_(vm), run_(run) {}

  // Copies what handlers read: arrays into their maps, and scalars into `control`.
  Status upload(std::string& control) const;

  // These need the handlers that use the maps to have stopped.
  Status fold(uint32_t bank) const;  // Moves a bank of accumulators into the VM's.
  Status fetch_thread_arrays() const;

 private:
  struct Entry {
    Key key;
    std::string cell;
  };

  Status take_entries(const wire::SharedGlobal& shared, uint32_t bank,
                      std::vector<Entry>& entries) const;
  void apply(const wire::SharedGlobal& shared, std::vector<Entry> entries) const;
  Status apply(const wire::SharedGlobal& shared, const Entry& entry) const;

  const wire::Plan& plan_;
  const std::vector<Map>& maps_;
  Vm& vm_;
  Run& run_;
};

}  // namespace boardtap::agent
