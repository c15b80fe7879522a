// Recognises the files that are most often mistaken for a vmlinux.
#pragma once

#include <string_view>

namespace boardtap::symbols {

// Throws the Failure that says what `path` is, given that its first bytes `start` are not ELF.
[[noreturn]] void refuse_image(std::string_view path, std::string_view start);

// Where a user can get a vmlinux with DWARF.
inline constexpr const char* kWhereVmlinuxIs =
    "the vmlinux is at the top of the kernel's build tree, if it was built with CONFIG_DEBUG_INFO, "
    "or in the distribution's kernel debug package";

}  // namespace boardtap::symbols
