// The host's questions about the board's files, and their answers. A Refusal may replace any
// answer.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace boardtap::wire {

// Answered by FileChunks.
struct AskFile {
  enum class Source : uint8_t {
    Plain,
    Tracefs,  // The path is relative to the tracing file system, which need not be mounted.
    Gzip,     // Through the board's gzip, which halves what compress() leaves.
  };

  std::string path;
  Source source = Source::Plain;
};

// Asks for some of the running kernel's code. Answered by one FileChunk.
struct AskKernelCode {
  int64_t offset = 0;  // From _stext.
  uint64_t size = 0;
};

struct FileChunk {
  std::string bytes;
  bool last = false;
};

// Answered by DirectoryChunks, with every name that does not start with a dot. An unreadable
// directory has none.
struct AskDirectory {
  std::string path;
};

struct DirectoryChunk {
  std::vector<std::string> names;
  bool last = false;
};

// Answered by FileIdentities with one file.
struct AskIdentity {
  std::string name;  // A path, or a command in PATH.
};

// Asks for the files that processes still have mapped after they were deleted from a path, or
// replaced there. Answered by FileIdentities.
struct AskOtherCopies {
  std::string path;
  uint32_t pid = 0;  // If not 0, only this process and its descendants count.
  // Also those that have the path in a chroot, and those that only the agent still has open.
  bool is_any_copy = false;
};

struct FileIdentity {
  std::string path;       // With its links followed.
  std::string build_id;   // Lower-case hexadecimal. Empty if it has none.
  uint16_t machine = 0;   // As in the ELF header. 0 for any other kind of file.
  uint64_t checksum = 0;  // Of an ELF file with no build id.
  uint64_t size = 0;
  std::string former_path;  // Of a deleted file, whose `path` is in /proc.
};

struct FileIdentities {
  std::vector<FileIdentity> files;
};

}  // namespace boardtap::wire
