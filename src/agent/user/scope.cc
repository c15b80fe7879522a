#include "agent/user/scope.h"

#include <algorithm>

#include "linux/proc.h"

namespace boardtap::agent::user {

std::vector<uint32_t> family_of(uint32_t root) {
  std::vector<uint32_t> family{root};
  std::vector<std::pair<uint32_t, uint32_t>> parents;
  for (const uint32_t pid : linux::process_ids())
    parents.emplace_back(pid, linux::read_stat(pid).parent);
  for (size_t next = 0; next < family.size(); next++) {
    for (const auto& [pid, parent] : parents) {
      if (parent == family[next] && std::ranges::count(family, pid) == 0) family.push_back(pid);
    }
  }
  return family;
}

std::vector<Relative> relatives_of(uint32_t pid) {
  if (pid == 0) return {};
  std::vector<Relative> all;
  for (const uint32_t each : family_of(pid)) {
    for (const uint32_t tid : linux::thread_ids(each)) {
      if (tid != pid) all.push_back({tid, tid == each ? linux::read_stat(each).parent : each});
    }
  }
  return all;
}

Result<const std::vector<uint32_t>*> Scope::threads(const wire::UserProbe& site) {
  const uint32_t root = site.pid != 0 ? site.pid : run_.target();
  if (root == 0 && site.program.empty()) return nullptr;
  const auto [entry, is_new] = found_.try_emplace(root != 0 ? std::to_string(root) : site.program);
  std::vector<uint32_t>& threads = entry->second;
  if (!is_new) return &threads;

  std::vector<uint32_t> processes;
  if (root != 0) {
    processes = site.pid == 0 ? family_of(root) : std::vector{root};
  } else {
    for (const uint32_t pid : linux::process_ids()) {
      if (is_same_file(linux::live_path(pid, "exe"), site.program)) processes.push_back(pid);
    }
  }
  for (const uint32_t pid : processes) {
    for (const uint32_t tid : linux::thread_ids(pid)) threads.push_back(tid);
  }
  if (root == 0 && is_gone_copy(site.program)) {
    run_.warn(gone_copy_warning(site.program));
    return &threads;
  }
  if (threads.empty()) {
    return Error{root != 0 ? "process " + entry->first + " has ended"
                           : "no process is running " + site.program,
                 "start it with -c, or probe the library in every process: process(\"LIBRARY\")"};
  }
  if (root == 0) {
    run_.warn("the libraries of " + site.program +
              " are probed only in the processes that run it now, and in their children");
  }
  return &threads;
}

RunningPrograms::RunningPrograms() {
  for (const uint32_t pid : linux::process_ids())
    at_start_.emplace_back(pid, key_of(linux::live_path(pid, "exe")));
}

// The process may be gone by now, and with it the folder that a relative name starts from.
bool RunningPrograms::is_program(uint32_t pid, const std::string& executed,
                                 const std::string& path) const {
  const FileKey wanted = key_of(path);
  if (executed.empty()) {
    return wanted != FileKey() && std::ranges::count(at_start_, std::pair(pid, wanted)) > 0;
  }
  const bool is_whole = executed.starts_with('/');
  for (const std::string& name :
       {is_whole ? executed : linux::live_path(pid, "cwd/" + executed), executed}) {
    if (const FileKey found = key_of(name); found != FileKey()) return found == wanted;
  }
  return !is_whole && path.ends_with("/" + executed.substr(executed.rfind('/') + 1));
}

}  // namespace boardtap::agent::user
