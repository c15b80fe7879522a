// Random handlers, as two scripts that must print the same: one for a board, one for the VM alone.
#pragma once

#include <cstdint>
#include <string>

namespace boardtap::test {

struct RandomScript {
  static constexpr int kHits = 12;

  std::string probed;     // For `events writes 1 kHits`, with --suppress-handler-errors.
  std::string reference;  // Calls the same functions from begin, and works out what memory holds.
};

enum class Handlers : uint8_t {
  ForKernel,
  ForVm,       // They also do what only the VM can, and so are split.
  ForCapture,  // Likewise, and read only at a few constant offsets.
};

RandomScript random_script(uint32_t seed, Handlers handlers);

}  // namespace boardtap::test
