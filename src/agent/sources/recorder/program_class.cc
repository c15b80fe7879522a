#include "agent/sources/recorder/program_class.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/core/liveness.h"
#include "base/file.h"
#include "linux/elf_file.h"
#include "linux/kallsyms.h"

namespace boardtap::agent::recorder {
namespace {

constexpr size_t kHeadSize = 256;
constexpr int kMaxInterpreters = 4;

// Opening a device or a pipe that has taken the file's name could do anything.
std::string head_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const Result<std::string> head = read_file(path, kHeadSize);
  return head ? *head : "";
}

}  // namespace

uint32_t word_size_of_program(uint32_t pid, const std::string& path) {
  const std::string process = "/proc/" + std::to_string(pid);
  std::string file = path;
  for (int depth = 0; depth <= kMaxInterpreters; depth++) {
    // These names mean something else to the agent.
    const bool is_private = file.starts_with("/proc/") || file.starts_with("/dev/fd/");
    const bool is_absolute = file.starts_with('/');
    std::string head = head_of(
        is_private ? process + "/exe" : (process + (is_absolute ? "/root" : "/cwd/")).append(file));
    if (head.empty() && is_absolute && !is_private) head = head_of(file);  // The process has ended.
    if (const uint32_t size = linux::elf_word_size(head); size != 0) return size;
    const size_t start = head.find_first_not_of(" \t", 2);
    if (!head.starts_with("#!") || start == std::string::npos) break;
    file = head.substr(start, head.find_first_of(" \t\n", start) - start);
  }
  return 0;
}

// The table of 32-bit calls holds this function's address, so no compiler can inline it away.
bool lacks_compat(const char* kallsyms) {
  LineReader lines(Fd(::open(kallsyms, O_RDONLY | O_CLOEXEC)), keep_alive);
  bool has_calls = false;
  for (std::string_view line; lines.next(line);) {
    if (line.find("sys_rt_sigreturn") == std::string::npos) continue;
    const auto symbol = linux::parse_kallsyms_line(line);
    if (symbol && symbol->name.find("compat_sys_rt_sigreturn") != std::string::npos) return false;
    has_calls |= symbol.has_value();
  }
  return has_calls && lines.status();
}

}  // namespace boardtap::agent::recorder
