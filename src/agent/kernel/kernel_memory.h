// Reads the kernel's memory for handlers that run in the agent, by running a small BPF program.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "agent/kernel/bpf.h"
#include "base/file.h"
#include "base/result.h"

namespace boardtap::agent {

class KernelMemory {
 public:
  static Result<KernelMemory> create();

  uint64_t own_task() const { return own_task_; }
  Result<int64_t> number(uint64_t address, uint32_t size, bool is_signed) const;
  Result<std::string> string(uint64_t address, size_t most) const;
  Result<std::string> bytes(uint64_t address, size_t size) const;

 private:
  // The agent's task_struct in 8 bytes, then `size` bytes from the address.
  Result<std::string> read(uint64_t address, uint32_t size) const;

  Map map_;
  Fd program_;
  uint64_t own_task_ = 0;
};

}  // namespace boardtap::agent
