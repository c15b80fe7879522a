// Computes the fingerprint of a program's file, as wire/protocol/fingerprint.h defines it.
#pragma once

#include <string>

#include "linux/elf_file.h"

namespace boardtap::agent::process {

// With no build id, this reads all of the code.
std::string fingerprint_of(const linux::ElfFile& elf);

}  // namespace boardtap::agent::process
