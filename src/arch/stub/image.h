// Makes the stub of one file, as wire/plan/user_plan.h lays it out.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "arch/stub/wide_patches.h"
#include "wire/plan/user_plan.h"

namespace boardtap::arch::stub {

struct ImageOptions {
  bool has_exclusives = true;  // ARMv5 has no ldrex.
  uint32_t lost_selector = 0;
  uint32_t confined_selector = 0;
  std::vector<std::pair<uint32_t, uint32_t>> semaphores;  // Link address and offset in the file.
  WideTrigger trigger;
};

// Fills in the code, and what it takes to find the patches. There must be at least one.
// Throws Failure if they are too many.
void make_image(const CodeFile& file, const std::vector<Patch>& patches,
                const ImageOptions& options, wire::StubImage& image);

}  // namespace boardtap::arch::stub
