// What the host, a plan and a script ask about the board's programs.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "base/file.h"
#include "base/result.h"

namespace boardtap::agent::user {

// The answers to wire::kIdentityOf and wire::kNamesIn.
Result<std::string> identity_of(const std::string& name);
Result<std::string> names_in(const std::string& folder);

// Fails unless the file is of the build that its probes were compiled for.
Result<Fd> open_probed_file(const std::string& path, const std::string& build_id);

// A device and an inode. Both are 0 where there is no file.
using FileKey = std::pair<uint64_t, uint64_t>;
FileKey key_of(const std::string& path);
bool is_same_file(const std::string& a, const std::string& b);

}  // namespace boardtap::agent::user
