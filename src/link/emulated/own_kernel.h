// The kernel image that a user gives an emulated board with kernel=FILE.
#pragma once

#include <filesystem>
#include <string>

#include "arch/host/cpu.h"

namespace boardtap::link {

// Changes when the file is built again. Throws Failure unless it is a regular file.
std::string kernel_stamp(const std::filesystem::path& kernel);

// Throws Failure unless QEMU can boot the file on a CPU of that width.
void check_kernel_image(const std::filesystem::path& kernel, const arch::Architecture& cpu);

// A note for the user on what a kernel needs to boot.
std::string kernel_needs(const arch::Architecture& cpu, bool has_network);

}  // namespace boardtap::link
