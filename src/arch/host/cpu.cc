#include "arch/host/cpu.h"

#include <algorithm>

#include "arch/host/code.h"
#include "base/parse.h"

namespace boardtap::arch {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define BOARDTAP_DECLARATION(name, folder) \
  namespace folder {                       \
  extern const HostTraits kHostTraits;     \
  extern const CodeTraits kCodeTraits;     \
  }
#define BOARDTAP_DESCRIPTOR(name, folder) {&folder::kHostTraits, &folder::kCodeTraits},
// NOLINTEND(bugprone-macro-parentheses)
BOARDTAP_CPUS(BOARDTAP_DECLARATION)
constexpr std::pair<const HostTraits*, const CodeTraits*> kTraits[] = {
    {}, BOARDTAP_CPUS(BOARDTAP_DESCRIPTOR)};

const RelocationType* HostTraits::relocation(uint64_t type) const {
  const auto found = std::ranges::find(relocations, type, &RelocationType::type);
  return found != relocations.end() ? &*found : nullptr;
}

const HostTraits& host_traits(Cpu cpu) {
  return *kTraits[static_cast<size_t>(traits(cpu).cpu)].first;
}

const CodeTraits& code_traits(Cpu cpu) {
  return *kTraits[static_cast<size_t>(traits(cpu).cpu)].second;
}

Cpu cpu_of_kernel(std::string_view machine, uint32_t word_size) {
  const Architecture* named = architecture_named(machine);
  for (const Architecture* each : architectures()) {
    if (named == nullptr || each->word_size != word_size) continue;
    if (each == named || each->compat == named->cpu || each->cpu == named->compat) return each->cpu;
  }
  return Cpu::Other;
}

bool is_entry_code(std::span<const std::string_view> EntryCode::*list, std::string_view function) {
  const auto matches = [&](std::string_view name) {
    return name.ends_with('*') ? function.starts_with(name.substr(0, name.size() - 1))
                               : function == name;
  };
  return std::ranges::any_of(architectures(), [&](const Architecture* cpu) {
    return std::ranges::any_of(host_traits(*cpu).entry_code.*list, matches);
  });
}

std::vector<AgentBuild> agent_builds() {
  std::vector<AgentBuild> all;
  for (const Architecture* cpu : architectures()) {
    std::ranges::copy(host_traits(*cpu).agents, std::back_inserter(all));
  }
  return all;
}

std::vector<std::string> agent_names() {
  std::vector<std::string> names;
  std::ranges::transform(agent_builds(), std::back_inserter(names), &AgentBuild::name);
  names.emplace_back("host");
  return names;
}

std::optional<uint32_t> numbered_register(std::string_view name, std::string_view letters,
                                          uint32_t limit) {
  if (name.find_first_of(letters) != 0) return std::nullopt;
  const std::optional<uint32_t> number = parse_number<uint32_t>(name.substr(1));
  return number && *number < limit ? number : std::nullopt;
}

}  // namespace boardtap::arch
