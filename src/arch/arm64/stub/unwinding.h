// Describes the thunks of an AArch64 stub to a program's own unwinder, as a loaded file would be.
#pragma once

#include <cstdint>

#include "arch/stub/layout.h"

namespace boardtap::arch::arm64 {

// It starts with the first members of a dl_phdr_info. Two program headers and .eh_frame_hdr follow.
inline constexpr uint32_t kObjectInfoSize = 32;
inline constexpr uint32_t kFrameHeaderOffset = kObjectInfoSize + 2 * 56;

// Gives where the description starts. `personality` is the offset of the thunks' routine.
uint32_t describe_thunks(uint32_t thunks, uint32_t personality, stub::Buffer& code);

}  // namespace boardtap::arch::arm64
