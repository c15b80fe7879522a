#include "arch/host/code.h"

#include <fmt/core.h>

#include "arch/arm64/decode.h"
#include "arch/arm64/host/prologue.h"
#include "arch/arm64/stub/code_file.h"

namespace boardtap::arch::arm64 {
namespace {

constexpr uint64_t kMaxAtomicSequenceLength = 32;
constexpr uint64_t kMaxTableJumpLength = 16;

bool can_be_stepped(const Instruction& it) {
  switch (it.op) {
    case Op::Hint: {  // Not those that wait or signal, nor those that authenticate a pointer.
      const int32_t n = it.immediate;
      return (n < 1 || n > 6) && n != 12 && n != 14 && (n < 28 || n > 31);
    }
    case Op::Load:
      return !it.is_pc_relative || !it.is_float;
    case Op::Preload:
      return !it.is_pc_relative;
    case Op::SystemCall:
    case Op::Exception:
    case Op::WriteSystem:
    case Op::SignedBranch:
    case Op::Ordered:
      return false;
    default:
      return true;
  }
}

std::optional<std::string> why_no_uprobe(const WordReader& read, uint64_t address) {
  if (address % 4 != 0) return "it is not at an instruction";
  for (uint64_t back = 0; back <= kMaxAtomicSequenceLength; back += 4) {
    const Instruction earlier = decode(read(address - back));
    const bool leaves =
        (earlier.flow == Flow::Jump && !earlier.is_conditional) ||
        (earlier.flow == Flow::Return && earlier.op == Op::Branch && earlier.rm == kLr);
    if (back > 0 && (leaves || earlier.op == Op::StoreExclusive)) break;
    if (earlier.op == Op::LoadExclusive || earlier.op == Op::StoreExclusive) {
      return "it is within an atomic sequence, which would never succeed with a probe in it";
    }
  }
  if (can_be_stepped(decode(read(address)))) return std::nullopt;
  return fmt::format("the kernel cannot step over its instruction, {:#010x}", read(address));
}

// A switch adds an entry of its table to an address, and jumps to the sum.
bool is_table_jump(const WordReader& read, uint64_t address) {
  const Instruction jump = decode(read(address));
  for (uint64_t back = 4; back <= kMaxTableJumpLength; back += 4) {
    // Whatever has the register in the place of a result ends the search, even if it only reads it.
    const uint32_t word = read(address - back);
    if (field(word, 0, 5) == jump.rm) return decode(word).op == Op::Add;
  }
  return false;
}

// An entry starts with adrp and ldr.
uint64_t slot_of_plt_entry(const WordReader& read, uint64_t address) {
  if (is_hint(decode(read(address)), kCallPad)) address += 4;
  return decode(read(address)).target(address) + decode(read(address + 4)).immediate;
}

std::unique_ptr<stub::CodeFile> open_for_stubs(stub::FileContents file) {
  return std::make_unique<CodeFile>(std::move(file));
}

}  // namespace

extern const CodeTraits kCodeTraits{
    .usual_set = kCode,
    .thumb_set = kCode,
    .is_predicated = [](const InstructionSet&, std::string_view, size_t) { return false; },
    .is_thumb_nop = [](uint64_t, uint32_t) { return false; },
    .open_for_stubs = open_for_stubs,
    .stub_trigger = "compat_arm_syscall",
    .stub_trigger_argument = 0,
    .find_late_entry = find_late_entry,
    .why_no_uprobe = why_no_uprobe,
    .is_table_jump = is_table_jump,
    .slot_of_plt_entry = slot_of_plt_entry};

}  // namespace boardtap::arch::arm64
