#include "agent/kernel/facts.h"

#include <sys/personality.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/parse.h"
#include "linux/elf_file.h"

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

}  // namespace

uint32_t possible_cpus() {
  const auto list = read_file("/sys/devices/system/cpu/possible", kMaxFactFile);
  const uint32_t listed = list ? cpus_in_list(*list) : 0;
  return listed != 0 ? listed : static_cast<uint32_t>(std::max(1, ::get_nprocs_conf()));
}

uint32_t cpus_in_list(std::string_view list) {
  list.remove_prefix(list.find_last_of(",-") + 1);
  const std::optional<uint64_t> highest = parse_number<uint64_t>(take_until(list, '\n'));
  return highest ? static_cast<uint32_t>(*highest) + 1 : 0;
}

wire::Facts gather_facts() {
  wire::Facts facts;
  const utsname name = true_kernel_name();
  facts.machine = name.machine;
  facts.release = name.release;
  facts.cpu = arch::cpu_of_machine(facts.machine);
  if (const auto notes = read_file("/sys/kernel/notes", kMaxFactFile)) {
    facts.build_id = linux::build_id_in_notes(*notes);
  }
  facts.cpus = possible_cpus();
  if (struct sysinfo system{}; ::sysinfo(&system) == 0) {
    facts.memory = uint64_t{system.totalram} * system.mem_unit;
  }
  facts.uid = ::geteuid();
  return facts;
}

}  // namespace boardtap::agent
