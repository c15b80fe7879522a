#include "arch/cpu.h"

// A descriptor that leaves out a field does not compile.
#pragma GCC diagnostic error "-Wmissing-field-initializers"
#include "arch/arm/cpu.h"
#include "arch/arm64/cpu.h"

namespace boardtap::arch {
namespace {

#define BOARDTAP_DESCRIPTOR(name, folder) &folder::kCpu,  // NOLINT(bugprone-macro-parentheses)
constexpr const Architecture* kArchitectures[] = {BOARDTAP_CPUS(BOARDTAP_DESCRIPTOR)};

template <class Test>
const Architecture* find(const Test& is_wanted) {
  for (const Architecture* each : kArchitectures) {
    if (is_wanted(*each)) return each;
  }
  return nullptr;
}

}  // namespace

std::span<const Architecture* const> architectures() { return kArchitectures; }

const Architecture* architecture(Cpu cpu) {
  return find([&](const Architecture& each) { return each.cpu == cpu; });
}

const Architecture* architecture_of_elf(uint16_t elf_machine) {
  return find([&](const Architecture& each) { return each.elf_machine == elf_machine; });
}

const Architecture* architecture_named(std::string_view name) {
  return find([&](const Architecture& each) { return each.is_named(name); });
}

const Architecture& traits(Cpu cpu) {
  const Architecture* found = architecture(cpu);
  return found != nullptr ? *found : arm64::kCpu;
}

Cpu cpu_of_machine(std::string_view machine) {
  const auto* found =
      find([&](const Architecture& each) { return each.is_kernel_machine(machine); });
  return found != nullptr ? found->cpu : Cpu::Other;
}

std::string ftrace_register(const Architecture& cpu, int64_t number) {
  const RegisterNumbers& registers = cpu.registers;
  const auto index = static_cast<uint64_t>(number - registers.first_named);
  std::string name = "%";
  return index < registers.names.size()
             ? name.append(registers.names[static_cast<size_t>(index)])
             : name.append(registers.prefix).append(std::to_string(number));
}

}  // namespace boardtap::arch
