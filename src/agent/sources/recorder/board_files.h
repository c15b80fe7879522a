// Sends the files from which the host makes a recording's description and its dump of the state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "agent/host/host.h"
#include "base/file.h"
#include "wire/stored/parts.h"

namespace boardtap::agent::recorder {

// The names and addresses in /proc/modules, which change only as modules come and go.
std::string module_places();

class BoardFiles {
 public:
  // If it is for the `ending`, the host has asked to stop already, and that cuts nothing short.
  explicit BoardFiles(Host& host, bool ending = false) : host_(host), ending_(ending) {}

  void add(const std::string& name, std::string bytes);
  // Up to `limit` bytes. A file that is not there, or no longer, is left out.
  void copy(const std::string& path, size_t limit = SIZE_MAX);
  void copy(const std::string& name, const Fd& file, size_t limit = SIZE_MAX);

  // /proc/kallsyms. With `in_part`, only the line of _stext and then those of modules.
  void add_symbols(bool in_part);
  bool has_symbols() const { return has_symbols_; }
  void add_processes();
  // Interrupts, network interfaces and modules.
  void add_system();

  // Sends what is left, and waits while the link is behind.
  void flush();

 private:
  void add_addresses();
  bool is_wanted() const { return (ending_ || !host_.stop_requested()) && !host_.gone(); }

  Host& host_;
  bool ending_;
  bool has_symbols_ = false;
  std::vector<wire::BoardFile> batch_;
  size_t batch_size_ = 0;
};

}  // namespace boardtap::agent::recorder
