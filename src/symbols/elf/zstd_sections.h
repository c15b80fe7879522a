// Unpacks ELF sections that are compressed with zstd, which elfutils reads only from 0.189.
#pragma once

#include <libelf.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace boardtap::symbols {

// None if it is damaged, or comes to much more than `limit` bytes.
std::optional<std::string> unpack_zstd(std::string_view packed, size_t limit);

// A copy of `elf` in memory with those sections unpacked, or no file if it has none. Throws Failure
// if one is damaged. `path` is for the message.
Fd unpacked_copy(Elf* elf, const std::string& path);

// That copy, or else `file` itself, which need not be open or be ELF.
Fd with_sections_unpacked(Fd file, const std::string& path);

}  // namespace boardtap::symbols
