// Tells the 32-bit programs of an arm64 kernel from their files, where no kprobe can.
#pragma once

#include <cstdint>
#include <string>

namespace boardtap::agent::recorder {

// The word size of the ELF file at `path`, or of the interpreter of a script there. A relative path
// starts at the working directory of the process `pid`. 0 if there is no telling.
uint32_t word_size_of_program(uint32_t pid, const std::string& path);

// Whether the kernel's symbols show that it was built without CONFIG_COMPAT.
bool lacks_compat(const char* kallsyms = "/proc/kallsyms");

}  // namespace boardtap::agent::recorder
