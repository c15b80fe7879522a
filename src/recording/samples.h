// The samples of a recording, and the tables that they point into. docs/reference/btr.md says how
// they are stored.
//
// As in contents.h, a struct's fields() is its layout on disk, and text can hold any bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "recording/contents.h"

namespace boardtap::recording {

// How the samples were taken.
struct Sampling {
  std::string event = "cpu-clock";  // Or one of the PMU's, such as "cycles".
  bool uses_pmu = false;            // Weights then count that event. Otherwise, nanoseconds.
  uint32_t frequency = 0;           // A second, on each CPU. 0 if a period was given instead.
  bool has_stacks = false;          // Without them a stack is its one innermost frame.
  bool has_off_cpu = false;
  bool is_followed = false;  // Only a command or a process, and not the whole board.
  static auto fields(auto& s) {
    return std::tie(s.event, s.uses_pmu, s.frequency, s.has_stacks, s.has_off_cpu, s.is_followed);
  }
};

// The kernel, a module, a program or a library.
struct Image {
  enum class Kind : uint8_t {
    Unknown,  // Memory with no file, or no known mapping. Addresses are those at run time.
    Kernel,   // Likewise at run time, with `base` that of _stext.
    Module,   // Likewise, with `base` and `size` as /proc/modules gives them.
    File,     // Link addresses, as the file's symbols have them.
    Special,  // The kernel's code in a process: "[vdso]", "[sigpage]". From its start.
    Unread,   // A file that the board could not open as ELF. Addresses are offsets into it.
  };

  Kind kind = Kind::Unknown;
  std::string path;      // On the board. Otherwise "kernel", "ext4", "[anonymous]" or "[unknown]".
  std::string build_id;  // Lower-case hexadecimal. It may be empty.
  uint32_t word_size = 0;  // 0 if unknown.
  uint64_t base = 0;
  uint64_t size = 0;
  static auto fields(auto& s) {
    return std::tie(s.kind, s.path, s.build_id, s.word_size, s.base, s.size);
  }
};

struct ImageSymbol {
  uint64_t address = 0;  // As the image's frames have them.
  uint64_t size = 0;
  std::string name;  // Not demangled.
  static auto fields(auto& s) { return std::tie(s.address, s.size, s.name); }
};

// What the recording workstation knew of an image, for a reader that finds nothing better.
struct ImageNames {
  uint32_t image = 0;
  std::string host_path;  // Of its copy or the vmlinux. Check the build id. It may be empty.
  std::vector<ImageSymbol> symbols;  // Those that hold a frame.
  static auto fields(auto& s) { return std::tie(s.image, s.host_path, s.symbols); }
};

// Why frames are missing from a stack.
enum class Gap : uint8_t {
  NoRule,     // The code of the next frame inwards has no unwind information.
  TooDeep,    // The stack goes on beyond what was copied.
  TableLate,  // The unwind table came too late.
  Kernel,  // The kernel's own unwinder stopped short, or the program was ending or being replaced.
  Damage,  // They are in a part of the file that cannot be read.
};

inline constexpr uint32_t kNone = UINT32_MAX;

// Stacks form a tree, and a stack is the index of its innermost frame.
//
// In the file, a caller in the same module that is no return address is the byte before arm64's
// link register, which may point into the sampled function itself. The Reader sorts that out.
struct Frame {
  uint32_t caller = kNone;  // Lower than its own index. kNone for the outermost.
  // kNone where frames are missing: as the outermost, the stack is cut. It can also stand between
  // the kernel's frames and the program's.
  uint32_t image = kNone;
  uint64_t address = 0;    // With no Thumb bit. Where frames are missing, a Gap.
  bool is_return = false;  // It follows a call, so look up the byte before it.

  bool is_gap() const { return image == kNone; }
  Gap gap() const { return static_cast<Gap>(address); }
  uint64_t lookup_address() const { return address - (is_return ? 1 : 0); }
  static auto fields(auto& s) { return std::tie(s.caller, s.image, s.address, s.is_return); }
};

// A thread under one name. The idle threads have pid 0, and are "swapper".
struct Task {
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string name;
  std::string process_name;  // That of its first thread.
  static auto fields(auto& s) { return std::tie(s.pid, s.tid, s.name, s.process_name); }
};

// Where a process had an image's code, for those that hold a frame.
struct ImageMapping {
  uint32_t pid = 0;
  uint32_t image = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;  // Into the file.
  static auto fields(auto& s) { return std::tie(s.pid, s.image, s.start, s.end, s.offset); }
};

struct SampleTables {
  std::vector<Image> images;
  std::vector<Task> tasks;
  std::vector<Frame> frames;
  std::vector<ImageMapping> mappings;
  static auto fields(auto& s) { return std::tie(s.images, s.tasks, s.frames, s.mappings); }
};

struct Sample {
  uint64_t time = 0;  // Off the CPU: when the thread blocked.
  uint32_t cpu = 0;
  uint32_t task = 0;
  uint32_t stack = 0;
  uint64_t weight = 0;  // How much of the event it stands for. Off the CPU, the time blocked.
  bool is_off_cpu = false;
};

// All but the samples themselves. Every index here, and in each sample, is in range.
struct Profile : SampleTables {
  Sampling sampling;
  std::vector<ImageNames> names;  // One for each image, with its symbols by address.
};

using SampleVisitor = std::function<void(const Sample&)>;

}  // namespace boardtap::recording
