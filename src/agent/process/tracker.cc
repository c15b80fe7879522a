#include "agent/process/tracker.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include <algorithm>

#include "agent/kernel/own_processes.h"
#include "agent/process/fingerprint.h"
#include "arch/native.h"
#include "base/clock.h"
#include "linux/proc.h"

namespace boardtap::agent::process {
namespace {

constexpr size_t kRingSize = 256 << 10;
constexpr uint64_t kMaxSummedSize = 8 << 20;
// A thread runs on for a while after perf has said that it ended.
constexpr uint64_t kAfterlife = 2 * kSecond;

constexpr const char* kAnonymous = "[anonymous]";
// The helpers that 32-bit programs call at a fixed address. perf does not report their page.
constexpr Word kVectors = arch::kNativeCompat.helper_page;
constexpr Word kVectorsSize = 4096;

// What it overlaps is gone: the kernel does not report unmapping.
void add(std::shared_ptr<Space>& space, linux::Mapping mapping) {
  if (space.use_count() != 1) space = std::make_shared<Space>(space ? *space : Space());
  const auto start = static_cast<Word>(mapping.start);
  const auto end = static_cast<Word>(mapping.end);
  Space kept;
  const auto keep = [&](Region part, Word from, Word to) {
    if (from >= to) return;
    part.mapping.offset += from - part.start;
    part.start = from;
    part.size = to - from;
    kept.push_back(std::move(part));
  };
  for (const Region& old : *space) {
    keep(old, old.start, std::min(old.start + old.size, start));
    keep(old, std::max(old.start, end), old.start + old.size);
  }
  kept.push_back({start, end - start, std::move(mapping)});
  space->swap(kept);
}

// The vDSO is the same in every process of one word size, and this one outlives the others.
std::optional<linux::ElfFile> open_vdso(uint32_t pid, Word start) {
  const bool is_like_own = arch::kNative.compat == arch::Cpu::Other || start > UINT32_MAX;
  const std::string memory = is_like_own ? "/proc/self/mem" : linux::live_path(pid, "mem");
  return linux::ElfFile::open(Fd(::open(memory.c_str(), O_RDONLY | O_CLOEXEC)),
                              is_like_own ? ::getauxval(AT_SYSINFO_EHDR) : start);
}

bool is_special(const std::string& path) {
  return path == "[vdso]" || path == "[sigpage]" || path == "[vectors]" || path == "[uprobes]";
}

}  // namespace

const std::string& File::fingerprint() const {
  if (known_fingerprint.empty() && elf) known_fingerprint = fingerprint_of(*elf);
  return known_fingerprint;
}

const std::string& File::quick_fingerprint() const {
  return elf && elf->size() <= kMaxSummedSize ? fingerprint() : build_id;
}

Status Tracker::start(uint32_t cpus, uint32_t only) {
  perf_event_attr attr = linux::timed_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
  BOARDTAP_TRY(rings_.open("changes to processes", attr, cpus, kRingSize));
  rings_.events().turn(true);
  only_ = only;
  if (only != 0) {
    older_ = linux::process_ids();
    read_process(only);
  } else {
    // A container has no number for the threads outside it.
    const char* name = in_container() ? "[idle or outside]" : "swapper";
    threads_[0] = {std::make_shared<Process>(Process{0, name, std::make_shared<Space>()}), name};
    read_all();
  }
  return ok();
}

void Tracker::read_all() {
  for (const uint32_t pid : linux::process_ids()) {
    if (only_ == 0 || threads_.contains(pid) ||
        (std::ranges::count(older_, pid) == 0 && threads_.contains(linux::read_stat(pid).parent))) {
      read_process(pid);
    }
  }
}

void Tracker::read_process(uint32_t pid) {
  clockid_t clock = 0;
  const int64_t cpu_time =
      ::clock_getcpuclockid(static_cast<pid_t>(pid), &clock) == 0 ? clock_ns(clock) : 0;
  // One that has not run has not changed.
  if (const auto known = threads_.find(pid);
      known != threads_.end() && cpu_time != 0 &&
      std::exchange(known->second.process->cpu_time, cpu_time) == cpu_time) {
    return;
  }
  const auto process =
      std::make_shared<Process>(Process{pid, linux::thread_name(pid), std::make_shared<Space>(),
                                        lost_ != 0 || reread_at_ != 0, cpu_time});
  for (linux::Mapping& mapping : linux::read_mappings(pid)) {
    if (!mapping.is_executable) continue;
    note(mapping);
    process->space->push_back({static_cast<Word>(mapping.start),
                               static_cast<Word>(mapping.end - mapping.start), std::move(mapping)});
  }
  // One that has just ended shows no mappings, and its last samples need those that it had.
  if (process->space->empty() && threads_.contains(pid)) return;
  for (const uint32_t tid : linux::thread_ids(pid)) {
    threads_[tid] = {process, linux::thread_name(tid)};
  }
}

void Tracker::note(const linux::Mapping& mapping) {
  if (std::ranges::count(remembered_inodes_, mapping.inode) == 0 || !remembers_all()) return;
  const auto is_same = [&](const Region& known) {
    return known.start == mapping.start && known.mapping.inode == mapping.inode;
  };
  if (std::ranges::any_of(remembered_, is_same)) return;
  remembered_.push_back(
      {static_cast<Word>(mapping.start), static_cast<Word>(mapping.end - mapping.start), mapping});
}

// It was missed, or has given up its id on the way out.
Thread* Tracker::unknown_thread(uint32_t pid, uint32_t tid) {
  const auto found = threads_.find(pid);
  if (found == threads_.end() && only_ != 0) return nullptr;
  if (found == threads_.end()) {
    const auto process = std::make_shared<Process>(Process{pid, "", std::make_shared<Space>()});
    return &(threads_[tid] = {process, "", next_sweep_});
  }
  if (tid > INT32_MAX) return &found->second;
  return &(threads_[tid] = {found->second.process, found->second.name});
}

void Tracker::apply_until(uint64_t time) {
  // A CPU that came on line told of nothing until then.
  const uint64_t reopened = rings_.events().reopened_at();
  if (reopened > reread_at_ && reopened <= time) {
    apply_until(reread_at_ = reopened);
    read_all();
  }
  while (linux::PerfRing* ring = rings_.oldest(time)) {
    apply(ring->front());
    ring->pop();
  }
  linux::PerfRing* next = rings_.oldest(UINT64_MAX);
  next_change_ = next != nullptr ? next->front().time : UINT64_MAX;
  if (reopened > reread_at_) next_change_ = std::min(next_change_, reopened);
  if (time < next_sweep_) return;
  next_sweep_ = time + kAfterlife;
  std::erase_if(threads_, [&](const auto& entry) {
    const auto& [tid, thread] = entry;
    // A process is found by its first thread, which may end before the others.
    const bool is_needed =
        tid == remembered_pid_ || (tid == thread.process->pid && thread.process.use_count() > 1);
    return thread.ended != 0 && thread.ended + kAfterlife < time && !is_needed;
  });
}

void Tracker::apply(const linux::PerfRecord& record) {
  linux::PerfFields fields(record.body);
  if (record.type == PERF_RECORD_LOST) {
    fields.next();
    lost_ += fields.next();
    return read_all();
  }
  const auto pid = fields.next<uint32_t>();
  if (pid == 0) return;  // It is outside the agent's container.
  if (record.type == PERF_RECORD_FORK || record.type == PERF_RECORD_EXIT) {
    const uint32_t tid = linux::TaskRecord(linux::PerfFields(record.body)).tid;
    const Thread* creator = thread(record.pid, record.tid);
    if (creator == nullptr) {
      threads_.erase(tid);  // Its number may be that of one that was tracked.
    } else if (record.type == PERF_RECORD_EXIT) {
      if (const auto found = threads_.find(tid); found != threads_.end()) {
        found->second.ended = record.time;
      }
    } else {
      Thread born{creator->process, creator->name};
      if (pid == tid) {
        born.process = std::make_shared<Process>(
            Process{pid, born.name, std::make_shared<Space>(*born.process->space)});
      }
      threads_[tid] = std::move(born);
    }
    return;
  }
  const auto tid = fields.next<uint32_t>();
  Thread* changed = thread(pid, tid);
  if (changed == nullptr) return;
  if (record.type == PERF_RECORD_COMM) {
    *changed = {changed->process, fields.text()};
    if ((record.flags & PERF_RECORD_MISC_COMM_EXEC) != 0) {
      changed->process = std::make_shared<Process>(Process{pid, "", nullptr, true});
      if (kVectors != 0)
        add(changed->process->space, {kVectors, kVectors + kVectorsSize, 0, 0, true, "[vectors]"});
    }
    if (pid == tid) changed->process->name = changed->name;
  } else if (record.type == PERF_RECORD_MMAP2) {
    linux::Mapping mapping = linux::parse_mapping_record(record.body);
    linux::remove_deleted_suffix(mapping.path);
    note(mapping);
    add(changed->process->space, std::move(mapping));
  }
}

Region* Tracker::find(uint32_t pid, Space& space, Word address) {
  for (Region& region : space) {
    if (address - region.start >= region.size) continue;
    if (region.file == nullptr) identify(pid, region);
    return &region;
  }
  return nullptr;
}

void Tracker::identify(uint32_t pid, Region& region) {
  const linux::Mapping& mapping = region.mapping;
  File file{static_cast<uint32_t>(files_.size()), mapping.path, mapping.inode, mapping.device};
  const bool is_file = file.path.starts_with('/') && !file.path.starts_with("//");
  if (is_file) {
    file.elf = linux::ElfFile::open(linux::open_mapped_file(pid, mapping));
  } else if (file.path == "[vdso]") {
    file.elf = open_vdso(pid, region.start);
  } else if (!is_special(file.path)) {
    file = {file.number, kAnonymous};
  }
  if (file.elf) file.build_id = file.elf->build_id();
  // One that is out of reach now may have been read before.
  for (const File& known : files_) {
    if (known.path != file.path || known.inode != file.inode || known.device != file.device)
      continue;
    if (!file.elf || (known.elf && known.build_id == file.build_id)) region.file = &known;
  }
  if (region.file == nullptr) region.file = &files_.emplace_back(std::move(file));

  const std::optional<linux::ElfFile>& elf = region.file->elf;
  const uint64_t offset = is_file ? mapping.offset : 0;
  const uint64_t first = elf ? elf->address_of_mapping(offset).value_or(offset) : offset;
  region.bias = region.file->path == kAnonymous ? 0 : region.start - static_cast<Word>(first);
}

}  // namespace boardtap::agent::process
