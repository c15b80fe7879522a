// Reads the files that give the kernel's addresses, which kptr_restrict=2 hides even from root.
#pragma once

#include <string>

#include "base/file.h"

namespace boardtap::agent {

// Opens any file to read. For /proc/kallsyms, /proc/modules and a module's sections it lowers that
// setting to 1 meanwhile, which still hides them from all but root.
Fd open_with_addresses(const std::string& path);

}  // namespace boardtap::agent
