// What the host, a plan and a script ask about the board's programs.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/result.h"
#include "wire/plan/plan.h"
#include "wire/protocol/queries.h"

namespace boardtap::agent::user {

// The answers to wire::AskIdentity and wire::AskOtherCopies.
Result<wire::FileIdentity> identify(const std::string& name);
wire::FileIdentities other_copies(const wire::AskOtherCopies& question);

// Paths in /proc, one for each replaced file that is still mapped. With a `pid`, only its family's.
std::vector<std::string> replaced_at(const std::string& path, uint32_t pid = 0);
// Whether it is such a path, and its process has ended. Its probes are then left out.
bool is_gone_copy(const std::string& path);
std::string gone_copy_warning(const std::string& path);

// None unless it is a regular file.
Fd open_regular(const std::string& name);
// Empty unless it is an ELF file.
std::string fingerprint_of(const Fd& file);
// Fails unless the file is of the build that its probes were compiled for.
Result<Fd> open_probed_file(const std::string& path, const std::string& fingerprint);
// The same for each file of the plan's stubs that has no build id to be told by.
Status check_unmarked_files(const wire::Plan& plan);

// As uprobe_events takes it. A `semaphore` of 0 is none.
std::string uprobe_place(int file, uint64_t offset, uint64_t semaphore);

// A device and an inode. Both are 0 where there is no file.
using FileKey = std::pair<uint64_t, uint64_t>;
FileKey key_of(const std::string& path);
bool is_same_file(const std::string& a, const std::string& b);

}  // namespace boardtap::agent::user
