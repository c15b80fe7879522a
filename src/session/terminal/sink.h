// A place that output goes to: standard output, standard error or the file of -o.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace boardtap::session {

// `pattern` with its strftime(3) fields filled in. Throws Failure if that file could not be
// written. It leaves the file as it is, so that a script that does not compile destroys nothing.
std::string choose_output_file(const std::string& pattern);

class Sink {
 public:
  Sink(int fd, std::string name);
  // Creates or empties the file. Throws Failure.
  static Sink create(const std::string& path);

  // Calls `interrupted` if a signal comes while the reader is behind. Returns 0, or errno for the
  // first write that fails. After that, output is dropped.
  int write(std::string_view bytes, const std::function<void()>& interrupted);
  const std::string& name() const { return name_; }

 private:
  Fd owned_;
  int fd_;
  std::string name_;
  bool can_block_;
  bool failed_ = false;
};

}  // namespace boardtap::session
