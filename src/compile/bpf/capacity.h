// Bounds the length of each string in a handler, so that execname() takes 16 bytes and not 512.
#pragma once

#include <cstdint>
#include <vector>

#include "compile/ir/ir.h"

namespace boardtap::compile::bpf {

constexpr uint32_t align8(uint32_t bytes) { return (bytes + 7) & ~7U; }

// A capacity is in bytes and counts the closing NUL.
class Capacities {
 public:
  Capacities(const ir::Function& code, uint32_t string_size);
  uint32_t of(const Node& string) const;
  uint32_t of_local(uint32_t local) const { return locals_[local]; }

 private:
  uint32_t string_size_;
  std::vector<uint32_t> locals_;
};

}  // namespace boardtap::compile::bpf
