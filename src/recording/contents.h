// What a recording holds. docs/reference/btr.md specifies how it is stored.
//
// A struct's fields() is its layout on disk, so it never changes: new data gets a new chunk kind.
// Times are nanoseconds on the recording's clock. Text came from a board or a file, and can hold
// any bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

namespace boardtap::recording {

struct EventType {
  std::string system;  // "sched", or "ftrace" for markers and the function tracers.
  std::string format;  // Its format file in tracefs, which gives its name and id.
  static auto fields(auto& s) { return std::tie(s.system, s.format); }
};

struct EventFilter {
  std::string event;  // "sched:sched_switch"
  std::string filter;
  static auto fields(auto& s) { return std::tie(s.event, s.filter); }
};

// Which hits of the events were left out on purpose. No Loss tells of them.
struct Selection {
  bool is_followed = false;  // Only those of one process and its children were kept: -F or -x.
  std::vector<EventFilter> filters;
  static auto fields(auto& s) { return std::tie(s.is_followed, s.filters); }
};

// All that is needed to decode the events. Boards are little-endian.
struct Description {
  std::string writer;        // "boardtap 0.1.0"
  std::string command_line;  // The one that made the recording.
  std::string hostname;
  std::string machine;  // uname -m
  std::string release;  // uname -r
  std::string build_id;
  uint32_t cpus = 1;       // The highest possible CPU number, plus one.
  uint32_t word_size = 8;  // Of the kernel, in bytes: 4 or 8.
  uint32_t page_size = 4096;
  std::string clock = "mono";   // As trace_clock names it.
  int64_t realtime_offset = 0;  // Added to a time, it gives nanoseconds since 1970.
  uint64_t start = 0;           // No event is older.
  bool is_flight = false;
  std::string header_page;  // These three are files of tracefs.
  std::string header_event;
  std::string printk_formats;
  std::vector<EventType> events;
  Selection selection;  // It has a chunk of its own.
  static auto fields(auto& s) {
    return std::tie(s.writer, s.command_line, s.hostname, s.machine, s.release, s.build_id, s.cpus,
                    s.word_size, s.page_size, s.clock, s.realtime_offset, s.start, s.is_flight,
                    s.header_page, s.header_event, s.printk_formats, s.events);
  }
};

// The board's time of day was set. From `time` on, this takes the place of the description's
// offset.
struct ClockStep {
  uint64_t time = 0;
  int64_t realtime_offset = 0;
  static auto fields(auto& s) { return std::tie(s.time, s.realtime_offset); }
};

struct KernelSymbol {
  uint64_t address = 0;  // At run time.
  uint64_t size = 0;     // Up to the next symbol.
  char type = 't';       // As in kallsyms.
  std::string name;
  std::string module;
  static auto fields(auto& s) { return std::tie(s.address, s.size, s.type, s.name, s.module); }
};

// A thread as it is from `time` on.
struct Thread {
  enum class Change : uint8_t { Found, Born, Renamed, Executed };

  uint64_t time = 0;
  Change change = Change::Found;
  uint32_t tid = 0;
  uint32_t pid = 0;
  uint32_t parent = 0;  // A process.
  std::string name;
  bool is_kernel = false;
  uint32_t word_size = 0;  // Of its program, which decides its system call numbers. 0 if unknown.
  // These three are known only for a thread of the state dump.
  char state = '?';      // As ps shows it.
  int32_t priority = 0;  // The kernel's, as in sched_switch: 120 is normal.
  uint32_t last_cpu = 0;
  static auto fields(auto& s) {
    return std::tie(s.time, s.change, s.tid, s.pid, s.parent, s.name, s.is_kernel, s.word_size,
                    s.state, s.priority, s.last_cpu);
  }
};

struct Process {
  uint32_t pid = 0;
  std::string program;
  std::vector<std::string> arguments;
  static auto fields(auto& s) { return std::tie(s.pid, s.program, s.arguments); }
};

struct Mapping {
  uint32_t pid = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  std::string permissions;  // "r-xp"
  uint64_t inode = 0;
  std::string path;
  static auto fields(auto& s) {
    return std::tie(s.pid, s.start, s.end, s.offset, s.permissions, s.inode, s.path);
  }
};

struct OpenFile {
  uint32_t pid = 0;
  uint32_t descriptor = 0;
  uint32_t flags = 0;  // Of open(), as the board numbers them.
  std::string path;
  static auto fields(auto& s) { return std::tie(s.pid, s.descriptor, s.flags, s.path); }
};

struct Interrupt {
  uint32_t number = 0;
  std::string chip;
  std::string action;  // The handlers' names: "eth0", or "mmc0, mmc1".
  static auto fields(auto& s) { return std::tie(s.number, s.chip, s.action); }
};

struct Interface {
  std::string name;
  std::string hardware_address;
  std::vector<std::string> addresses;  // "10.0.2.15", "fe80::1"
  static auto fields(auto& s) { return std::tie(s.name, s.hardware_address, s.addresses); }
};

struct Module {
  std::string name;
  uint64_t address = 0;
  uint64_t size = 0;
  static auto fields(auto& s) { return std::tie(s.name, s.address, s.size); }
};

// A disk or a partition.
struct BlockDevice {
  uint32_t major = 0;
  uint32_t minor = 0;
  std::string name;
  static auto fields(auto& s) { return std::tie(s.major, s.minor, s.name); }
};

// The system just before the first event.
struct State {
  uint64_t time = 0;
  std::vector<Thread> threads;
  std::vector<Process> processes;
  std::vector<Mapping> mappings;
  std::vector<OpenFile> files;
  std::vector<Interrupt> interrupts;
  std::vector<Interface> interfaces;
  std::vector<Module> modules;
  std::vector<BlockDevice> block_devices;  // They have chunks of their own.
  static auto fields(auto& s) {
    return std::tie(s.time, s.threads, s.processes, s.mappings, s.files, s.interrupts, s.interfaces,
                    s.modules);
  }
};

// Each CPU has a stream of pages from each ftrace buffer that was used.
enum class Buffer : uint8_t { Own, TopLevel };

// One ftrace record: a tracepoint, a marker, or a function's entry or return.
struct Event {
  uint64_t time = 0;
  uint32_t cpu = 0;
  uint32_t id = 0;  // The ID in a format. A damaged or hostile file may have no such format.
  uint32_t tid = 0;
  std::string_view bytes;  // From common_type on. It may be shorter than its format says.
};

enum class Cause : uint8_t {
  SmallBuffer,
  SlowLink,
  Overwritten,     // The flight recorder kept newer events in their place.
  ClockBackwards,  // No event is missing. Those that follow have `to` as their time, for a while.
  Damage,          // They are in a part of the file that cannot be read.
};

// Events of one CPU that are missing between two times.
struct Loss {
  uint64_t from = 0;
  uint64_t to = 0;
  uint32_t cpu = 0;
  uint64_t count = 0;  // 0 if there is no telling.
  Cause cause = Cause::SmallBuffer;
  static auto fields(auto& s) { return std::tie(s.from, s.to, s.cpu, s.count, s.cause); }
};

// "the buffer was too small", and what to change so that it does not happen again.
std::string_view explain(Cause cause);
std::string_view remedy(Cause cause);
// For programs: "small-buffer".
std::string_view keyword(Cause cause);

// What one run of a script's handler printed: any number of lines, or part of one.
struct Text {
  uint64_t time = 0;
  uint32_t cpu = 0;
  std::string text;
  static auto fields(auto& s) { return std::tie(s.time, s.cpu, s.text); }
};

using Item = std::variant<Event, Loss, Text, Thread>;

// The last chunk, if the writer lived to write it.
struct Ending {
  uint64_t time = 0;    // When the events were turned off, or 0 if that is not known.
  std::string failure;  // Why it ended early, as in "lost the link to board". Else empty.
  static auto fields(auto& s) { return std::tie(s.time, s.failure); }
};

}  // namespace boardtap::recording
