// Processes and threads, as /proc shows them. An `id` is that of either.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace boardtap::linux {

// "/proc/ID/NAME"
std::string proc_path(uint32_t id, std::string_view name);
// Empty if there is no such file.
std::string read_proc(uint32_t id, std::string_view name);

std::vector<uint32_t> process_ids();
std::vector<uint32_t> thread_ids(uint32_t pid);
std::vector<uint32_t> open_descriptors(uint32_t id);
std::vector<uint32_t> own_descriptors();
// For a forked helper, which must not keep its parent's probes or link open.
void close_descriptors_except(std::initializer_list<int> kept);

// From /proc/ID/stat. See proc(5).
struct Stat {
  uint32_t tid = 0;
  std::string name;
  char state = '?';
  uint32_t parent = 0;
  bool is_kernel = false;
  int32_t priority = 0;  // The kernel's, as in sched_switch: 120 is normal.
  uint32_t last_cpu = 0;
  uint64_t heap_start = 0;
};
std::optional<Stat> parse_stat(std::string_view text);
Stat read_stat(uint32_t id);  // With the defaults if it is gone.

// The value on the line "NAME: VALUE" of a file such as status or fdinfo. Empty if there is none.
std::string_view labelled_value(std::string_view text, std::string_view name);
// That value in /proc/ID/status. Empty, or 0, if there is no such line or thread.
std::string status_text(uint32_t id, std::string_view name);
uint64_t status_number(uint32_t id, std::string_view name, int base = 10);

// A thread's name as the kernel's events give it, from the text of /proc/ID/comm.
std::string parse_comm(std::string_view text);
std::string thread_name(uint32_t tid);  // Empty if it is gone.

// Once a process's first thread has ended, /proc/PID has no maps, exe, root, mem or fd, but the
// unlisted /proc/TID of any other thread has them all. This gives such a thread, or else `pid`.
uint32_t live_thread(uint32_t pid);
// proc_path() for that thread.
std::string live_path(uint32_t pid, std::string_view name);
// The same for a path that starts with "/proc/PID/". Any other is left as it is.
std::string live_path(const std::string& path);

// Removes the mark that /proc and perf put after the path of a deleted file. False if it has none.
inline constexpr std::string_view kDeletedSuffix = " (deleted)";
bool remove_deleted_suffix(std::string& path);

}  // namespace boardtap::linux
