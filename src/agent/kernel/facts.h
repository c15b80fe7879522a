// Finds out what the compiler needs to know about this board.
#pragma once

#include <cstdint>
#include <string_view>

#include "wire/protocol/facts.h"

namespace boardtap::agent {

// Everything but the features. It only reads.
wire::Facts gather_facts();

// One more than the highest number in a list such as "0-3,8". 0 if it has none.
uint32_t cpus_in_list(std::string_view list);

}  // namespace boardtap::agent
