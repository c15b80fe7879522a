// Sends the files from which the host makes a recording's description and its dump of the state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "agent/host.h"
#include "base/file.h"
#include "wire/recording.h"

namespace boardtap::agent::record {

// Empty if it cannot be read.
std::string link_target(const std::string& path);

class BoardFiles {
 public:
  explicit BoardFiles(Host& host) : host_(host) {}

  void add(const std::string& name, std::string bytes);
  // Up to `limit` bytes. A file that is not there, or no longer, is left out.
  void copy(const std::string& path, size_t limit = SIZE_MAX);
  void copy(const std::string& name, const Fd& file, size_t limit = SIZE_MAX);

  // /proc/kallsyms. With `in_part`, only the line of _stext and then those of modules.
  void add_symbols(bool in_part);
  void add_processes();
  // Interrupts, network interfaces and modules.
  void add_system();

  // Sends what is left, and waits while the link is behind.
  void flush();

 private:
  void add_addresses();

  Host& host_;
  std::vector<wire::BoardFile> batch_;
  size_t batch_size_ = 0;
};

}  // namespace boardtap::agent::record
