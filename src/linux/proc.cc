#include "linux/proc.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/parse.h"

namespace boardtap::linux {
namespace {

constexpr size_t kMaxFileSize = 1 << 20;
constexpr size_t kMaxNameLength = 15;
constexpr uint64_t kKernelThreadFlag = 0x00200000;
constexpr int32_t kRealTimeLevels = 100;  // /proc shows a priority less this.

std::vector<uint32_t> numbered_entries(const std::string& directory) {
  std::vector<uint32_t> numbers;
  for (const std::string& name : list_directory(AT_FDCWD, directory.c_str())) {
    const auto number = static_cast<uint32_t>(leading_number(name));
    if (number != 0 || name == "0") numbers.push_back(number);
  }
  return numbers;
}

bool has_memory(uint32_t tid) { return !link_target(proc_path(tid, "exe")).empty(); }

}  // namespace

std::string proc_path(uint32_t id, std::string_view name) {
  return ("/proc/" + std::to_string(id) + "/").append(name);
}

std::string read_proc(uint32_t id, std::string_view name) {
  Result<std::string> text = read_file(proc_path(id, name), kMaxFileSize);
  return text ? std::move(*text) : "";
}

std::vector<uint32_t> process_ids() { return numbered_entries("/proc"); }
std::vector<uint32_t> thread_ids(uint32_t pid) { return numbered_entries(proc_path(pid, "task")); }
std::vector<uint32_t> open_descriptors(uint32_t id) {
  return numbered_entries(proc_path(id, "fd"));
}
std::vector<uint32_t> own_descriptors() { return numbered_entries("/proc/self/fd"); }

void close_descriptors_except(std::initializer_list<int> kept) {
  std::vector<uint32_t> all = own_descriptors();
  if (all.empty()) all.push_back(STDIN_FILENO);  // /proc is not mounted.
  for (const uint32_t each : all) {
    if (const auto fd = static_cast<int>(each); std::ranges::count(kept, fd) == 0) ::close(fd);
  }
}

// "TID (NAME) STATE PARENT ...", where the name can hold anything.
std::optional<Stat> parse_stat(std::string_view text) {
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (close == std::string_view::npos || open > close) return std::nullopt;
  Stat stat{static_cast<uint32_t>(leading_number(text)),
            std::string(text.substr(open + 1, close - open - 1))};
  text.remove_prefix(close + 1);
  for (int field = 3; !text.empty(); field++) {
    const std::string_view word = take_word(text);
    const bool is_negative = word.starts_with('-');
    const uint64_t number = leading_number(word.substr(is_negative ? 1 : 0));
    if (field == 3 && !word.empty()) stat.state = word.front();
    if (field == 4) stat.parent = static_cast<uint32_t>(number);
    if (field == 9) stat.is_kernel = (number & kKernelThreadFlag) != 0;
    if (field == 18)
      stat.priority = kRealTimeLevels + static_cast<int16_t>(is_negative ? -number : number);
    if (field == 39) stat.last_cpu = static_cast<uint32_t>(number);
    if (field == 47) stat.heap_start = number;
  }
  return stat;
}

Stat read_stat(uint32_t id) { return parse_stat(read_proc(id, "stat")).value_or(Stat{}); }

std::string_view labelled_value(std::string_view text, std::string_view name) {
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    if (take_until(line, ':') == name) return line.substr(line.empty() ? 0 : 1);
  }
  return {};
}

std::string status_text(uint32_t id, std::string_view name) {
  return std::string(labelled_value(read_proc(id, "status"), name));
}

uint64_t status_number(uint32_t id, std::string_view name, int base) {
  return leading_number(status_text(id, name), base);
}

// /proc gives a kernel thread's whole name, and adds a worker's current work to it. A rescuer's
// "R-" and what follows are part of its name.
std::string parse_comm(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  const bool is_worker = text.starts_with("kworker/") && !text.starts_with("kworker/R-");
  return std::string(
      text.substr(0, std::min(is_worker ? text.find_first_of("+-") : text.size(), kMaxNameLength)));
}

std::string thread_name(uint32_t tid) { return parse_comm(read_proc(tid, "comm")); }

uint32_t live_thread(uint32_t pid) {
  if (has_memory(pid)) return pid;
  for (const uint32_t tid : thread_ids(pid)) {
    if (has_memory(tid)) return tid;
  }
  return pid;
}

std::string live_path(uint32_t pid, std::string_view name) {
  return proc_path(live_thread(pid), name);
}

std::string live_path(const std::string& path) {
  constexpr std::string_view kProc = "/proc/";
  if (!path.starts_with(kProc)) return path;
  std::string_view rest = std::string_view(path).substr(kProc.size());
  const auto pid = static_cast<uint32_t>(take_number(rest));
  return pid != 0 && rest.starts_with('/') ? live_path(pid, rest.substr(1)) : path;
}

bool remove_deleted_suffix(std::string& path) {
  if (!path.ends_with(kDeletedSuffix)) return false;
  path.resize(path.size() - kDeletedSuffix.size());
  return true;
}

}  // namespace boardtap::linux
