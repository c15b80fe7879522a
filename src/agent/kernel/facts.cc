#include "agent/kernel/facts.h"

#include <elf.h>
#include <sys/personality.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/file.h"

namespace boardtap::agent {
namespace {

constexpr size_t kMaxFactFile = 65536;

// Under a 32-bit personality an arm64 kernel calls itself armv8l, and another fakes its release.
utsname true_kernel_name() {
  const int inherited = ::personality(PER_LINUX);
  utsname name{};
  ::uname(&name);
  if (inherited != -1) ::personality(static_cast<unsigned int>(inherited));
  return name;
}

uint32_t possible_cpus() {
  const auto list = read_file("/sys/devices/system/cpu/possible", kMaxFactFile);
  const uint32_t listed = list ? cpus_in_list(*list) : 0;
  return listed != 0 ? listed : static_cast<uint32_t>(std::max(1, ::get_nprocs_conf()));
}

uint64_t padded(uint32_t size) { return (uint64_t{size} + 3) / 4 * 4; }

std::string hexadecimal(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const char byte : bytes) {
    text += kDigits[static_cast<uint8_t>(byte) >> 4];
    text += kDigits[static_cast<uint8_t>(byte) & 15];
  }
  return text;
}

}  // namespace

std::string build_id_in_notes(std::string_view notes) {
  Elf32_Nhdr header;  // A note has the same form in a 64-bit kernel.
  while (notes.size() >= sizeof header) {
    std::memcpy(&header, notes.data(), sizeof header);
    notes.remove_prefix(sizeof header);
    const uint64_t name_size = padded(header.n_namesz);
    if (name_size + header.n_descsz > notes.size()) break;
    if (header.n_type == NT_GNU_BUILD_ID &&
        notes.substr(0, header.n_namesz) == std::string_view("GNU\0", 4)) {
      return hexadecimal(notes.substr(name_size, header.n_descsz));
    }
    notes.remove_prefix(std::min<uint64_t>(name_size + padded(header.n_descsz), notes.size()));
  }
  return {};
}

uint32_t cpus_in_list(std::string_view list) {
  list.remove_prefix(list.find_last_of(",-") + 1);
  uint32_t highest = 0;
  const auto parsed = std::from_chars(list.data(), list.data() + list.size(), highest);
  return parsed.ec == std::errc() ? highest + 1 : 0;
}

wire::Facts gather_facts() {
  wire::Facts facts;
  const utsname name = true_kernel_name();
  facts.machine = name.machine;
  facts.release = name.release;
  facts.cpu = arch::cpu_of_machine(facts.machine);
  if (const auto notes = read_file("/sys/kernel/notes", kMaxFactFile)) {
    facts.build_id = build_id_in_notes(*notes);
  }
  facts.cpus = possible_cpus();
  if (struct sysinfo system{}; ::sysinfo(&system) == 0) {
    facts.memory = uint64_t{system.totalram} * system.mem_unit;
  }
  facts.uid = ::geteuid();
  return facts;
}

}  // namespace boardtap::agent
