#include "agent/process/live_thread.h"

#include <unistd.h>

#include <cstdlib>

#include "agent/process/threads.h"

namespace boardtap::agent::process {
namespace {

constexpr std::string_view kProc = "/proc/";

bool has_memory(uint32_t tid) {
  char first = 0;
  return ::readlink(("/proc/" + std::to_string(tid) + "/exe").c_str(), &first, 1) > 0;
}

}  // namespace

uint32_t live_thread(uint32_t pid) {
  if (has_memory(pid)) return pid;
  for (const uint32_t tid : capture::ids_in_proc(std::to_string(pid) + "/task")) {
    if (has_memory(tid)) return tid;
  }
  return pid;
}

std::string live_path(uint32_t pid, const std::string& name) {
  return "/proc/" + std::to_string(live_thread(pid)) + "/" + name;
}

std::string live_path(const std::string& path) {
  if (!path.starts_with(kProc)) return path;
  char* rest = nullptr;
  const auto pid = static_cast<uint32_t>(std::strtoul(&path[kProc.size()], &rest, 10));
  return pid != 0 && *rest == '/' ? live_path(pid, rest + 1) : path;
}

}  // namespace boardtap::agent::process
