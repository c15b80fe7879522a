// How to find the caller of a program's code, as the host compiles it from DWARF's call frames.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "arch/unwind.h"

namespace boardtap::wire {

// A table covers this much code, so that a slow link carries only what the stacks pass through.
inline constexpr int kUnwindPageBits = 15;

struct UnwindTable {
  // A rule holds from its row up to the next.
  struct Row {
    uint16_t step = 0;  // In bytes, from the row before or the start of the page.
    uint16_t rule = 0;
    static auto fields(auto& s) { return std::tie(s.step, s.rule); }
  };

  std::vector<arch::UnwindRule> rules;  // No two are alike.
  std::vector<Row> rows;
  static auto fields(auto& s) { return std::tie(s.rules, s.rows); }
};

}  // namespace boardtap::wire
