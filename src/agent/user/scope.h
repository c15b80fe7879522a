// Which processes a probe in a program is for.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "agent/core/run.h"
#include "agent/user/files.h"
#include "base/result.h"
#include "wire/plan/site.h"

namespace boardtap::agent::user {

// A process, then its descendants.
std::vector<uint32_t> family_of(uint32_t root);

struct Relative {
  uint32_t tid;
  uint32_t creator;  // Its process, or for a first thread that process's parent.
};
// The other threads of a process, and all those of its descendants. None for 0.
std::vector<Relative> relatives_of(uint32_t pid);

// Their later threads and children count too.
class Scope {
 public:
  explicit Scope(Run& run) : run_(run) {}

  // The threads that are running now. Null for a site that is for every process.
  Result<const std::vector<uint32_t>*> threads(const wire::UserProbe& site);

 private:
  Run& run_;
  std::map<std::string, std::vector<uint32_t>> found_;
};

// Serves wire::Intrinsic::IsProgram. It notes what each process is running when it is made.
class RunningPrograms {
 public:
  RunningPrograms();
  bool is_program(uint32_t pid, const std::string& executed, const std::string& path) const;

 private:
  std::vector<std::pair<uint32_t, FileKey>> at_start_;
};

}  // namespace boardtap::agent::user
