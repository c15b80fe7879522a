// The kernel's tracing file system, whether or not the board has it mounted.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/result.h"
#include "linux/event_format.h"

namespace boardtap::linux {

class Tracefs {
 public:
  // None if the kernel has none.
  static std::optional<Tracefs> open();

  bool has(const char* name) const;
  // Whether its README, which lists the syntax that this kernel takes, has these words.
  bool documents(std::string_view words) const;
  Fd open_to_read(const std::string& name) const;
  Result<std::string> read(const std::string& name) const;
  // An event is named as in "sched/sched_switch".
  Result<EventFormat> event_format(const std::string& event) const;
  Result<uint64_t> event_id(const std::string& event) const;
  // Never truncates: that would remove every other tracer's probes. Leaves errno set on failure.
  Status append(const char* name, const std::string& line) const;
  // For a setting or a list that is ours alone. Leaves errno set on failure.
  Status replace(const char* name, const std::string& line) const;
  // For reads that do not wait. Leaves errno set on failure.
  Fd open_stream(const std::string& name) const;

  std::vector<std::string> list(const char* folder) const;
  Status make_folder(const std::string& name) const;
  void remove_folder(const std::string& name) const;

 private:
  Status write(const char* name, int flags, const std::string& line) const;

  Fd root_;
  mutable std::string readme_;
};

}  // namespace boardtap::linux
