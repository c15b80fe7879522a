// What only the host knows of each CPU: its ELF files, its toolchains, and the agents that run on
// it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "arch/cpu.h"
#include "arch/host/calling_convention.h"
#include "arch/instruction.h"

namespace boardtap::arch {

// A relocation that makes an address or an offset. The others complete instructions.
struct RelocationType {
  enum class Kind : uint8_t {
    Absolute,
    PcRelative,
    GotSlot,
    JumpSlot,  // A slot of the GOT that the PLT jumps through.
    LoadBias,  // The file has 0 there, and the link address is the addend.
  };
  uint32_t type;
  Kind kind;
  uint32_t size;
};

// What lies at an address of a file's code: instructions of one set, or data.
struct CodeKind {
  std::string_view mapping_symbol;  // How the names of the symbols that mark its start begin.
  const InstructionSet* set;        // Null for data.
  int capstone_arch;
  std::span<const int> capstone_modes;  // To try in turn.
};
inline constexpr CodeKind kDataKind{"$d", nullptr, 0, {}};

// One build of the agent, the relay and the standalone program.
struct AgentBuild {
  const char* name;      // As in agent-NAME.
  const char* machines;  // Shell patterns for uname -m, separated by |.
  const char* cpuinfo;   // An extended regular expression that /proc/cpuinfo must match, or "".
};

// What tells which build a standalone file needs.
struct BoardClues {
  std::string_view asked;  // By -a.
  std::string_view machine;
  std::function<std::string()> cpuinfo;         // Null if there is only a kernel, and no board.
  std::function<bool(const char*)> has_option;  // Null if the kernel's .config is unknown.
  std::function<bool(const char*)> has_symbol;
};

// How QEMU boots a kernel.
struct Emulation {
  std::string_view program;
  size_t magic_offset;  // In a kernel image.
  std::string_view magic;
  std::string_view image_paths;  // In a kernel's build tree.
  bool takes_gzip;
  std::string_view virt_options;  // What a kernel needs for the machine "virt". Each ends in ", ".
  bool needs_one_thread;          // Unless the user asks for more.
};

// Functions of a kernel's entry code, by name. One that ends in * is how a name begins.
struct EntryCode {
  std::span<const std::string_view> outermost;       // A thread's kernel stack starts in these.
  std::span<const std::string_view> once_outermost;  // It does in older releases.
  std::span<const std::string_view> interrupts;  // They are entered when the kernel is interrupted.
};

struct HostTraits {
  std::string_view machine;         // What uname -m gives in place of `compat_machine`.
  std::string_view compat_machine;  // What it gives under a compat personality, or "".
  const char* config_option;
  uint32_t default_string_size;  // MAXSTRINGLEN

  uint32_t elf_flags;                       // For an ELF file that boardtap makes.
  bool (*has_old_abi)(uint32_t elf_flags);  // One that lays out arguments differently.
  Floats (*floats)(uint32_t elf_flags);
  std::span<const RelocationType> relocations;
  uint32_t unwind_segment;  // The type of that with a table of the CPU's own, or PT_NULL.
  std::span<const CodeKind> code_kinds;  // A second is that of functions whose address is odd.
  std::span<const char* const> multiarch_folders;  // Under /lib and /usr/lib.
  std::span<const char* const> c_libraries;        // The usual paths.

  CallingConvention convention;
  // In a function that has no frame pointer, GCC's location lists may be off by some bytes.
  bool has_frame_base_bug;
  // The number of a register in assembler text, such as an argument of a USDT probe.
  std::optional<uint32_t> (*register_named)(std::string_view name);
  std::span<const std::string_view> zero_registers;

  // Names of system_calls.txt, by rising number. NAME=NUMBER is for one that does not come next.
  std::string_view system_call_numbers;
  // OLD=NEW for each system call that the ABI lacks, and the one that its programs make instead.
  std::string_view replaced_calls;

  EntryCode entry_code;

  std::span<const AgentBuild> agents;  // A board gets the first that fits.
  const char* (*standalone_agent)(const BoardClues& board);
  Emulation emulation;

  const RelocationType* relocation(uint64_t type) const;  // Null for any other type.
  bool is_relocation(uint64_t type, RelocationType::Kind kind) const {
    return relocation(type) != nullptr && relocation(type)->kind == kind;
  }
};

// As traits().
const HostTraits& host_traits(Cpu cpu);
inline const HostTraits& host_traits(const Architecture& cpu) { return host_traits(cpu.cpu); }

// Of the kernel that a recording describes. `machine` may be the name of a related CPU.
Cpu cpu_of_kernel(std::string_view machine, uint32_t word_size);

// Whether that list of any CPU has the function.
bool is_entry_code(std::span<const std::string_view> EntryCode::*list, std::string_view function);

std::vector<AgentBuild> agent_builds();  // Of every CPU.
// Their names, and last "host", which is for the workstation itself.
std::vector<std::string> agent_names();

// The number in "r7", if `name` is one of `letters` and then a number below `limit`.
std::optional<uint32_t> numbered_register(std::string_view name, std::string_view letters,
                                          uint32_t limit);

}  // namespace boardtap::arch
