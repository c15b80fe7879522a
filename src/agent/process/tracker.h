// Each thread's name and code as they were at a moment, even if it has since ended.
//
// perf reports every fork, exec and mapping of code. /proc gives what came before.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/kernel/cpu_events.h"
#include "linux/elf_file.h"
#include "linux/maps.h"

namespace boardtap::agent::process {

using linux::Word;

// Or the kernel's code in a process, such as "[vdso]", or "[anonymous]" for all other memory.
struct File {
  uint32_t number = 0;  // In the order of Tracker::files().
  std::string path;
  uint64_t inode = 0;
  uint64_t device = 0;
  std::optional<linux::ElfFile> elf;
  std::string build_id;
  mutable std::string known_fingerprint;

  // That of `elf`, which it must have.
  const std::string& fingerprint() const;
  // Empty if finding it would hold up a profile's samples. The file's size must then tell it.
  const std::string& quick_fingerprint() const;
};

struct Region {
  Word start = 0;
  Word size = 0;
  linux::Mapping mapping;
  const File* file = nullptr;
  Word bias = 0;  // Less this, an address is a link address, or with no ELF file an offset.
  uint32_t shown_for = 0;  // For the tracker's user: the last process that it told the host of.
};

// A process's code. One that is held on to stays as it was.
using Space = std::vector<Region>;

struct Process {
  uint32_t pid = 0;
  std::string name;
  std::shared_ptr<Space> space;
  bool has_executed = false;  // Since the tracker started.
  int64_t cpu_time = 0;       // Just before it was last read from /proc.
};

struct Thread {
  std::shared_ptr<Process> process;
  std::string name;
  uint64_t ended = 0;
  uint32_t label = 0;  // For the tracker's user. It is 0 again whenever a name changes.
};

class Tracker {
 public:
  // It tracks `only` and its later children, or with 0 every process.
  Status start(uint32_t cpus, uint32_t only);
  // Before start(): has it keep one process, and where any has mapped the files with these inodes,
  // after they have ended.
  void remember(uint32_t pid, std::vector<uint64_t> inodes) {
    remembered_pid_ = pid;
    remembered_inodes_ = std::move(inodes);
  }
  std::vector<Region>& remembered() { return remembered_; }  // They may overlap.
  bool remembers_all() const { return remembered_.size() < kMaxRemembered; }

  // Call advance() when one of these is readable.
  void add_descriptors(std::vector<int>& descriptors) const { rings_.add_descriptors(descriptors); }
  // Applies what happened up to `time`, which must be in the past.
  void advance(uint64_t time) {
    if (time >= next_change_) apply_until(time);
  }
  // Notes what has happened so far. advance() may not see what happens later.
  void look() { next_change_ = 0; }

  // Null if it is not tracked.
  Thread* thread(uint32_t pid, uint32_t tid) {
    const auto found = threads_.find(tid);
    return found != threads_.end() ? &found->second : unknown_thread(pid, tid);
  }
  // With its file. Null if no code is mapped there.
  Region* find(uint32_t pid, Space& space, Word address);
  void identify(uint32_t pid, Region& region);  // Gives it its file.

  const std::deque<File>& files() const { return files_; }
  uint64_t lost() const { return lost_; }  // Changes that found the buffer full.

 private:
  static constexpr size_t kMaxRemembered = 4096;

  Thread* unknown_thread(uint32_t pid, uint32_t tid);
  void apply_until(uint64_t time);
  void apply(const linux::PerfRecord& record);
  void read_all();
  void read_process(uint32_t pid);
  void note(const linux::Mapping& mapping);

  PerfRings rings_;
  uint32_t only_ = 0;
  std::vector<uint32_t> older_;  // With `only_`: the processes that were there at the start.
  uint64_t reread_at_ = 0;
  uint64_t next_change_ = 0;
  uint64_t next_sweep_ = 0;
  uint64_t lost_ = 0;
  std::map<uint32_t, Thread> threads_;
  std::deque<File> files_;
  uint32_t remembered_pid_ = 0;
  std::vector<uint64_t> remembered_inodes_;
  std::vector<Region> remembered_;
};

}  // namespace boardtap::agent::process
