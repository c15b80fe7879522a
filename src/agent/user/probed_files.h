// The files that have uprobes. A uprobe belongs to an inode, so a file that an update puts at a
// probed path needs its own, and one that is overwritten must lose those of the earlier build.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "agent/core/run.h"
#include "agent/user/dropped_pages.h"
#include "agent/user/files.h"
#include "agent/user/update_watch.h"
#include "arch/native.h"
#include "wire/plan/site.h"

namespace boardtap::agent::user {

class ProbedFiles {
 public:
  // Where there are no uprobes, the agent is smaller without this code.
  static constexpr bool kAreFollowed = arch::kNative.has_uprobes;

  struct Actions {
    // Defines and turns on every site in the file of that path once more.
    std::function<Status(const std::string& name)> attach;
    std::function<void(size_t event)> turn_off;
  };

  explicit ProbedFiles(Run& run) : run_(run) {}

  // Whether it is_gone_copy(), and has not been opened. It warns once.
  bool leaves_out(const std::string& name);
  // The descriptor of the file in which to define `count` events, which are numbered from `first`.
  Result<int> open(const wire::UserProbe& site, size_t first, size_t count);

  // Once all sites are attached.
  void start(Actions actions, uint32_t cpus);
  // Call follow() when one of these is readable, and several times a second.
  void add_descriptors(std::vector<int>& descriptors) const;
  void follow();
  // When the probes stop.
  void finish();

 private:
  using Stamp = std::tuple<FileKey, int64_t, int64_t, int64_t>;  // With its size and time.

  struct Version {
    FileKey key;
    Fd file;
    std::vector<size_t> events;
    std::map<uint64_t, uint64_t> offsets;  // As in DroppedPages::File.
  };
  struct Path {
    std::string name;
    std::string fingerprint;
    bool is_for_one_process = true;
    Stamp known;
    Stamp last_seen;
    std::vector<Version> versions;  // New events go to the last.
    bool has_told_of_gap = false;
    bool has_told_of_build = false;
  };

  static Stamp stamp_of(const std::string& path);
  void take_messages();
  void turn_off(FileKey file);
  void follow_drops();
  // Whether it has attached a file.
  bool update(Path& path, const UpdateWatch::Message* news = nullptr);
  bool attach(Path& path, Fd file);
  void probe_replaced(Path& path);
  void tell_of_gap(Path& path);
  void tell(const Path& path, const std::string& message, const std::string& advice);

  Run& run_;
  Actions actions_;
  std::vector<Path> paths_;
  std::vector<Path*> followed_;
  std::set<std::string> gone_;
  UpdateWatch watch_;
  std::unique_ptr<DroppedPages> drops_;
  bool names_processes_ = false;
  int64_t next_look_ = 0;
};

}  // namespace boardtap::agent::user
