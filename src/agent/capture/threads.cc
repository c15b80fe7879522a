#include "agent/capture/threads.h"

#include <dirent.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>

namespace boardtap::agent::capture {
namespace {

constexpr uint64_t kBufferSize = 128 << 10;
constexpr size_t kLongestName = 15;

// /proc shows more of a kernel thread's name than the kernel's own events do.
std::string name_in_proc(uint32_t tid) {
  const Result<std::string> comm = read_file("/proc/" + std::to_string(tid) + "/comm", 64);
  std::string name = comm ? *comm : "";
  if (name.ends_with('\n')) name.pop_back();
  const size_t work = name.starts_with("kworker/") ? name.find_first_of("+-") : name.size();
  return name.substr(0, std::min(work, kLongestName));
}

}  // namespace

std::vector<uint32_t> ids_in_proc(const std::string& folder) {
  std::vector<uint32_t> ids;
  DIR* listing = ::opendir(("/proc/" + folder).c_str());
  if (listing == nullptr) return ids;
  while (const dirent* entry = ::readdir(listing)) {
    const auto id = static_cast<uint32_t>(std::strtoul(entry->d_name, nullptr, 10));
    if (id != 0) ids.push_back(id);
  }
  ::closedir(listing);
  return ids;
}

Result<EventFormat> Threads::watch(const char* event, Change& change, const char* name_field) {
  Result<EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  // Where task_rename has no pid, it is always about the current thread.
  Result<Field> tid = format->field("pid");
  if (!tid) tid = format->field("common_pid");
  BOARDTAP_TRY(tid);
  const Result<Field> name = format->field(name_field);
  BOARDTAP_TRY(name);
  change = {format->id, *tid, *name};
  BOARDTAP_TRY(instance_.enable(event));
  return format;
}

// The events come first, so that no thread falls between them and the listing.
Status Threads::start(uint32_t cpus, bool with_names) {
  with_names_ = with_names;
  BOARDTAP_TRY(instance_.create(cpus, kBufferSize));
  const Result<EventFormat> birth = watch("task/task_newtask", born_, "comm");
  BOARDTAP_TRY(birth);
  const Result<Field> flags = birth->field("clone_flags");
  BOARDTAP_TRY(flags);
  clone_flags_ = *flags;
  BOARDTAP_TRY(watch("sched/sched_process_free", freed_, "comm"));
  if (with_names) BOARDTAP_TRY(watch("task/task_rename", renamed_, "newcomm"));
  BOARDTAP_TRY(instance_.record(true));
  for (const uint32_t pid : ids_in_proc("")) {
    for (const uint32_t tid : ids_in_proc(std::to_string(pid) + "/task")) add(pid, tid);
  }
  return ok();
}

const Threads::Thread& Threads::add(uint32_t pid, uint32_t tid) {
  return threads_[tid] = {pid, with_names_ ? name_in_proc(tid) : "", pid};
}

void Threads::apply(const Record& record) {
  const auto number = [&](const Field& field) {
    return static_cast<uint32_t>(number_at(record.bytes, field.offset, field.size));
  };
  const auto text = [&](const Field& field) {
    return std::string(text_at(record.bytes, field.offset, field.size));
  };
  if (record.event() == freed_.event) {
    threads_.erase(number(freed_.tid));
  } else if (record.event() == renamed_.event) {
    const auto thread = threads_.find(number(renamed_.tid));
    if (thread != threads_.end()) thread->second.name = text(renamed_.name);
  } else if (record.event() == born_.event) {
    const uint32_t tid = number(born_.tid);
    const Thread* parent = find(record.thread(), 0);
    if ((number(clone_flags_) & CLONE_THREAD) == 0) {
      threads_[tid] = {tid, text(born_.name), parent != nullptr ? parent->ancestor : tid};
    } else if (parent != nullptr) {
      threads_[tid] = {parent->pid, text(born_.name), parent->ancestor};
    }
  }
}

const Threads::Thread* Threads::find(uint32_t tid, uint32_t cpu) {
  if (tid == 0) {
    if (with_names_) idle_.name = "swapper/" + std::to_string(cpu);
    return &idle_;
  }
  if (const auto known = threads_.find(tid); known != threads_.end()) return &known->second;
  constexpr std::string_view kLabel = "\nTgid:";
  const Result<std::string> status = read_file("/proc/" + std::to_string(tid) + "/status", 512);
  const size_t at = status ? status->find(kLabel) : std::string::npos;
  if (at == std::string::npos) return nullptr;
  const auto pid = std::strtoul(status->c_str() + at + kLabel.size(), nullptr, 10);
  return &add(static_cast<uint32_t>(pid), tid);
}

}  // namespace boardtap::agent::capture
