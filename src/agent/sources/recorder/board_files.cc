#include "agent/sources/recorder/board_files.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/core/liveness.h"
#include "agent/kernel/hidden_addresses.h"
#include "base/clock.h"
#include "base/parse.h"
#include "linux/kallsyms.h"
#include "linux/proc.h"

namespace boardtap::agent::recorder {
namespace {

constexpr size_t kBatchSize = 64 << 10;
constexpr size_t kMaxArgumentsLength = 4096;
constexpr size_t kFileInfoHead = 64;  // The flags are on the second line.
constexpr size_t kElfHead = 5;        // The last byte is the class.
constexpr size_t kMaxAddresses = 256;

}  // namespace

void BoardFiles::add(const std::string& name, std::string bytes) {
  batch_size_ += name.size() + bytes.size();
  batch_.push_back({name, std::move(bytes)});
  if (batch_size_ >= kBatchSize) flush();
}

void BoardFiles::copy(const std::string& path, size_t limit) {
  copy(path, open_with_addresses(linux::live_path(path)), limit);
}

void BoardFiles::copy(const std::string& name, const Fd& file, size_t limit) {
  while (file && limit > 0 && is_wanted()) {
    const size_t wanted = std::min(limit, kBatchSize);
    Result<std::string> piece = read_all(file.get(), wanted);
    if (!piece) return;
    limit = piece->size() < wanted ? 0 : limit - wanted;
    add(name, std::move(*piece));
  }
}

void BoardFiles::flush() {
  host_.send(wire::pack(std::exchange(batch_, {})));
  batch_size_ = 0;
  host_.wait(0);
  while (host_.is_behind()) host_.wait(kNever);
}

std::string module_places() {
  std::string places;
  const Result<std::string> table = read_all(open_with_addresses("/proc/modules").get(), SIZE_MAX);
  if (!table) return places;
  for (const linux::LoadedModule& module : linux::parse_modules(*table)) {
    places.append(module.name).append(" " + std::to_string(module.address) + "\n");
  }
  return places;
}

void BoardFiles::add_symbols(bool in_part) {
  const std::string path = "/proc/kallsyms";
  has_symbols_ = true;
  if (!in_part) return copy(path);
  const Result<std::string> modules = read_file("/proc/modules", 1);
  const bool has_modules = modules && !modules->empty();
  LineReader lines(open_with_addresses(path), keep_alive);
  std::string kept;
  for (std::string_view line; is_wanted() && lines.next(line);) {
    if (!line.ends_with("_stext") && !line.ends_with(']')) continue;  // Quicker than to parse it.
    const auto symbol = linux::parse_kallsyms_line(line);
    const bool is_start = symbol && symbol->module.empty() && symbol->name == "_stext";
    if (is_start || (symbol && !symbol->module.empty())) kept.append(line) += '\n';
    if (is_start && !has_modules) break;
    if (kept.size() >= kBatchSize) add(path, std::exchange(kept, {}));
  }
  if (!kept.empty()) add(path, std::move(kept));
}

void BoardFiles::add_processes() {
  for (const uint32_t pid : linux::process_ids()) {
    keep_alive();
    const std::string folder = "/proc/" + std::to_string(pid);
    for (const uint32_t tid : linux::thread_ids(pid)) {
      copy(folder + "/task/" + std::to_string(tid) + "/stat");
    }
    const uint32_t live = linux::live_thread(pid);
    const std::string program = linux::proc_path(live, "exe");
    std::string path = link_target(program);
    if (path.empty()) continue;  // It is the kernel's, or has ended.
    add(folder + "/exe", std::move(path));
    if (Result<std::string> head = read_file(program, kElfHead)) {
      add(folder + wire::kProgramHead, std::move(*head));
    }
    copy(folder + "/cmdline", kMaxArgumentsLength);
    copy(folder + "/maps");
    for (const uint32_t descriptor : linux::open_descriptors(live)) {
      const std::string link = folder + "/fd/" + std::to_string(descriptor);
      add(link, link_target(linux::live_path(link)));
      copy(folder + "/fdinfo/" + std::to_string(descriptor), kFileInfoHead);
    }
  }
}

void BoardFiles::add_system() {
  for (const char* path : {"/proc/sys/kernel/hostname", "/proc/interrupts", "/proc/modules",
                           "/proc/net/dev", "/proc/net/if_inet6", "/proc/diskstats"}) {
    copy(path);
  }
  LineReader devices(Fd(::open("/proc/net/dev", O_RDONLY | O_CLOEXEC)));
  for (std::string_view line; devices.next(line);) {
    if (line.find(':') == std::string::npos) continue;
    copy("/sys/class/net/" + std::string(skip_blanks(take_until(line, ':'))) + "/address");
  }
  add_addresses();
}

// No file lists IPv4 addresses. Any socket can ask for them, even one that leads nowhere.
void BoardFiles::add_addresses() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return;
  const Fd asker(ends[0]);
  ::close(ends[1]);
  ifreq entries[kMaxAddresses] = {};
  ifconf list{.ifc_len = sizeof entries, .ifc_ifcu = {.ifcu_req = entries}};
  if (::ioctl(asker.get(), SIOCGIFCONF, &list) != 0) return;
  for (size_t i = 0; i < static_cast<size_t>(list.ifc_len) / sizeof(ifreq); i++) {
    std::string line = entries[i].ifr_name;
    // The address follows the port.
    for (size_t at = 2; at < 6; at++) {
      line += at == 2 ? ' ' : '.';
      line += std::to_string(static_cast<uint32_t>(entries[i].ifr_addr.sa_data[at] & 0xff));
    }
    add(wire::kAddressList, line + "\n");
  }
}

}  // namespace boardtap::agent::recorder
