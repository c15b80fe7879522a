// What the host can tell from a CPU's machine code, beyond what each instruction does.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "arch/instruction.h"
#include "arch/stub/code_file.h"

namespace boardtap::arch {

// A cheaper place than its first instruction for a kprobe on a function's entry.
struct LateEntry {
  // What a register held at the entry is now that in register `index`, plus `addend`.
  struct Moved {
    uint32_t index = 0;
    int64_t addend = 0;
    bool operator==(const Moved&) const = default;
  };

  // Of an instruction that runs once for each call, before anything is written but the new frame.
  uint32_t offset = 0;
  std::array<std::optional<Moved>, 33> registers;  // x0 to x30, sp and pc. None if it is lost.
};

// A 32-bit stub has this beside the program's registers: its site's address, at a return too.
inline constexpr uint32_t kStubSiteRegister = 17;

// Where a register of the program's is during a stub's system call: `base` plus `offset`.
struct StubRegister {
  uint32_t base = 0;
  uint32_t offset = 0;
  bool is_saved = false;  // It is the word at that address.
};

// Gives the four bytes at a link address, or 0 where the file has none.
using WordReader = std::function<uint32_t(uint64_t address)>;

// Each CPU's folder defines one, as kCodeTraits. One that leaves out a field does not compile.
struct CodeTraits {
  const InstructionSet& usual_set;
  const InstructionSet& thumb_set;  // The same, for a CPU that has only one.
  // Whether the instruction at that offset has a condition, without which its kprobe does not fire.
  // `code` starts with an instruction.
  bool (*is_predicated)(const InstructionSet& set, std::string_view code, size_t at);
  // For the NOP of a USDT probe that is in no known function.
  bool (*is_thumb_nop)(uint64_t address, uint32_t word);
  std::unique_ptr<stub::CodeFile> (*open_for_stubs)(stub::FileContents file);
  // The function of this CPU's kernel that the private system call of a 32-bit stub passes through.
  const char* stub_trigger;
  uint32_t stub_trigger_argument;  // The one that points at the program's registers.
  // Only for a CPU without uprobes.
  StubRegister (*find_stub_register)(uint32_t number, bool is_return);

  // These two take all of a function of the kernel's. Either may be null.
  std::optional<LateEntry> (*find_late_entry)(std::string_view code);
  // How far below its frame pointer it keeps the stack pointer, which DWARF does not say. None if
  // that is not a constant.
  std::optional<int32_t> (*depth_below_fp)(std::string_view code);

  // Only a CPU that has_uprobes needs these. The kernel would not always say why it refuses one.
  std::optional<std::string> (*why_no_uprobe)(const WordReader& read, uint64_t address);
  // Whether an indirect jump is that of a switch.
  bool (*is_table_jump)(const WordReader& read, uint64_t address);
  // The address of the GOT's slot that an entry of the PLT jumps through.
  uint64_t (*slot_of_plt_entry)(const WordReader& read, uint64_t address);

  // By uname -m: whether the kernel's BPF JIT compiles only short programs. May be null.
  bool (*has_short_jit)(std::string_view machine);

  const InstructionSet& set(bool is_thumb) const { return is_thumb ? thumb_set : usual_set; }
};

const CodeTraits& code_traits(Cpu cpu);

}  // namespace boardtap::arch
