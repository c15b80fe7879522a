// Names for the files of a board that have no fixed path.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

namespace boardtap::wire {

// Starts a path of AskFile that is in the tracing file system, which need not be mounted.
inline constexpr std::string_view kInTracefs = "tracefs:";
// Starts one that stands for some of the kernel's code. "OFFSET SIZE" follows, from _stext.
inline constexpr std::string_view kRunningCode = "code:";
// Starts one whose contents are the encoded FileIdentity of a path, or of a command in PATH.
inline constexpr std::string_view kIdentityOf = "identity:";
// Likewise for the names in a folder, as a list of strings.
inline constexpr std::string_view kNamesIn = "names:";
// Likewise for a list of FileIdentity: the files that processes still have mapped after they were
// deleted from a path, or replaced there.
inline constexpr std::string_view kReplacedAt = "replaced:";
// The same, with those that have the path in a chroot, and those that only the agent still has
// open.
inline constexpr std::string_view kCopiesOf = "copies:";

struct FileIdentity {
  std::string path;       // With its links followed.
  std::string build_id;   // Lower-case hexadecimal. Empty if it has none.
  uint16_t machine = 0;   // As in the ELF header. 0 for any other kind of file.
  uint64_t checksum = 0;  // Of an ELF file with no build id.
  uint64_t size = 0;
  std::string former_path;  // Of a deleted file, whose `path` is in /proc.
  static auto fields(auto& s) {
    return std::tie(s.path, s.build_id, s.machine, s.checksum, s.size, s.former_path);
  }
};

}  // namespace boardtap::wire
