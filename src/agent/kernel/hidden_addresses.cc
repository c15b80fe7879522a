#include "agent/kernel/hidden_addresses.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "agent/core/liveness.h"
#include "agent/kernel/held_switch.h"
#include "agent/kernel/version.h"

namespace boardtap::agent {
namespace {

constexpr size_t kPiece = 64 << 10;

Fd open_plainly(const std::string& path) {
  return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

Fd copy_in_memory(Fd file) {
  Fd copy(::memfd_create("boardtap", MFD_CLOEXEC));
  if (!copy) return file;
  while (true) {
    const Result<std::string> piece = read_all(file.get(), kPiece);
    if (!piece || !write_all(copy.get(), *piece)) return {};
    if (piece->empty()) break;
    keep_alive();
  }
  ::lseek(copy.get(), 0, SEEK_SET);
  return copy;
}

}  // namespace

Fd open_with_addresses(const std::string& path) {
  const bool is_table = path == "/proc/kallsyms" || path == "/proc/modules";
  const bool is_section =
      path.starts_with("/sys/module/") && path.find("/sections/") != std::string::npos;
  Fd file = open_plainly(path);
  if (!file || (!is_table && !is_section)) return file;
  const HeldSwitch lowered("/proc/sys/kernel/kptr_restrict", Position::AtMostOne);
  file = open_plainly(path);
  // From Linux 4.15 a table goes by the setting when it is opened. All else does when it is read.
  if (!lowered.is_moved() || (is_table && kernel_version() >= linux_version(4, 15))) return file;
  return copy_in_memory(std::move(file));
}

}  // namespace boardtap::agent
