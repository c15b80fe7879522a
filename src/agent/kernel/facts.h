// Finds out what the compiler needs to know about this board.
#pragma once

#include <cstdint>
#include <string_view>

#include "wire/protocol/facts.h"

namespace boardtap::agent {

// Everything but the features. It only reads.
wire::Facts gather_facts();

inline bool can_probe(const wire::Facts& facts) {
  return facts.uid == 0 && facts.cpu != arch::Cpu::Other;
}

uint32_t possible_cpus();
// One more than the highest number in a list such as "0-3,8". 0 if it has none.
uint32_t cpus_in_list(std::string_view list);

}  // namespace boardtap::agent
