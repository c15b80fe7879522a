// Fetches a board's BTF, and keeps the kernel's own between runs.
#pragma once

#include <memory>

#include "symbols/elf/elf_image.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::symbols {

// The image that describes `kernel`, which may be a module. Null if the board has no BTF for it.
std::unique_ptr<ElfImage> image_of_board_types(Kernel& kernel, const KernelSources& sources);

}  // namespace boardtap::symbols
