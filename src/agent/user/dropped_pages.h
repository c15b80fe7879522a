// Puts back the uprobes that a process loses when madvise drops their pages.
//
// A breakpoint is in the process's own copy of a page, and the kernel does not write it again.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/core/run.h"
#include "agent/process/tracker.h"
#include "linux/tracefs.h"

namespace boardtap::agent::user {

class DroppedPages {
 public:
  struct File {
    std::string name;
    int descriptor;
    uint64_t inode;
    const std::map<uint64_t, uint64_t>& offsets;  // Of each uprobe, and of its semaphore or 0.
  };

  // Null on a kernel that has no madvise, no kprobe for it or no perf events.
  static std::unique_ptr<DroppedPages> watch(Run& run, uint32_t cpus, bool is_for_target);
  DroppedPages(Run& run, linux::Tracefs tracefs) : run_(run), tracefs_(std::move(tracefs)) {}
  ~DroppedPages();

  void add_descriptors(std::vector<int>& descriptors) const;
  void follow(const std::vector<File>& files);

 private:
  Status start(uint32_t cpus, uint32_t only);
  Result<uint64_t> define(const char* list, const std::string& name, const std::string& rest) const;
  void look_at(const File& file, const process::Region& region, uint32_t pid, uint64_t start,
               uint64_t end);

  Run& run_;
  linux::Tracefs tracefs_;
  process::Tracker tracker_;
  std::unique_ptr<PerfRings> calls_;
  uint32_t start_offset_ = 0;  // In a call's record. Its size follows.
  bool has_told_ = false;
};

}  // namespace boardtap::agent::user
