// Where the kernel can probe AArch64 code, and where it does so most cheaply.
#include "arch/host/code.h"

#include <fmt/core.h>

#include "arch/arm64/decode.h"
#include "arch/arm64/stub/code_file.h"

namespace boardtap::arch::arm64 {
namespace {

constexpr uint64_t kMaxAtomicSequenceLength = 32;
constexpr uint64_t kMaxTableJumpLength = 16;
constexpr uint32_t kFtraceLink = 9;
constexpr uint32_t kShadowStack = 18;
constexpr int32_t kCurrentTask = 0xc208;  // sp_el0
constexpr int32_t kCurrentCpu = 0xc684;   // tpidr_el1
constexpr int32_t kKprobeTrap = 4;

// b.cond, cbz, tbz, adr and adrp. A plain b may be a static key, which the kernel will not probe.
bool is_simulated(const Instruction& it) {
  const bool is_consistent = it.op == Op::Branch && bit(it.bits, 4);  // bc.cond
  return (it.is_conditional && !is_consistent) || it.op == Op::Address || it.op == Op::Page;
}

// Follows the registers through the few kinds of instruction that start a compiled function.
class Follower {
 public:
  Follower() {
    for (uint32_t i = 0; i <= kSp; i++) values_[i] = Value{i};
  }

  bool has_frame() const { return has_frame_; }

  // False for one that it does not know, or that has an effect which a handler could see.
  bool step(const Instruction& it) {
    if (it.is_float) return false;
    switch (it.op) {
      case Op::Hint:
        return it.immediate == kCallPad || (it.immediate == kSignWithA && lose(kLr));
      case Op::ReadSystem:
        return (it.immediate == kCurrentTask || it.immediate == kCurrentCpu) && lose(it.rd);
      case Op::Compare:
        return true;
      case Op::Move:
        return it.rd != kNoRegister && add(it.rd, it.rm, 0);
      case Op::AddImmediate:
        return it.sets_flags ? lose(it.rd) : add(it.rd, it.rn, it.immediate);
      case Op::Compute:
      case Op::Constant:
      case Op::Add:
        return it.rd < kSp && lose(it.rd);
      case Op::Load:
      case Op::Store:
      case Op::Preload:
        return !it.is_pc_relative && transfer(it);
      default:
        return false;
    }
  }

  // ftrace may be turned on at any time. Its call keeps only the arguments and what a callee must.
  void pass_ftrace_call() {
    for (uint32_t i = kFtraceLink; i <= kShadowStack; i++) lose(i);
    lose(kLr);
    has_frame_ = true;
  }

  LateEntry stop_at(uint32_t offset) const {
    LateEntry entry{offset};
    for (uint32_t i = 0; i <= kSp; i++) {
      const std::optional<Value>& value = values_[i];
      if (value && (!entry.registers[value->origin] || value->origin == i)) {
        entry.registers[value->origin] = {i, -value->addend};
      }
    }
    entry.registers[kPc] = {kPc, -int64_t{offset}};
    return entry;
  }

 private:
  // What register `origin` held at the entry, plus `addend`.
  struct Value {
    uint32_t origin = 0;
    int64_t addend = 0;
  };

  bool lose(uint32_t index) {
    if (index < kSp) values_[index].reset();
    return true;
  }

  bool add(uint32_t to, uint32_t from, int64_t amount) {
    std::optional<Value> value = values_[from];
    if (value) value->addend += amount;
    values_[to] = value;
    return true;
  }

  bool transfer(const Instruction& it) {
    if (it.op == Op::Store) {
      if (it.rn == kShadowStack && it.rd == kLr && it.step == 8) return lose(kShadowStack);
      const int64_t end = it.immediate + (it.is_pair ? 2 : 1) * it.width;
      if (it.rm != kNoRegister || !writes_frame(it.rn, end)) return false;
    }
    if (it.writes_back) add(it.rn, it.rn, it.step);
    return it.op == Op::Store || (lose(it.rd) && lose(it.rd2));
  }

  // For a store that ends `end` bytes after the address in `base`.
  bool writes_frame(uint32_t base, int64_t end) {
    const std::optional<Value>& address = values_[base];
    has_frame_ = true;
    return address && address->origin == kSp && address->addend + end <= 0;
  }

  std::array<std::optional<Value>, kSp + 1> values_;
  bool has_frame_ = false;
};

// Whether something other than a call might lead to `offset`.
bool may_come_back(std::string_view code, uint32_t offset) {
  for (size_t at = 0; const auto it = kCode.at(code, at); at += 4) {
    // Someone's kprobe may hide a branch.
    if (it->flow == Flow::IndirectJump) return true;
    if (it->flow == Flow::Trap && it->immediate == kKprobeTrap) return true;
    if (it->flow != Flow::Jump) continue;
    const int64_t target = it->target(static_cast<int64_t>(at));
    if (target > 0 && target <= offset) return true;
  }
  return false;
}

// A kprobe on a function's first instruction takes two traps, one before the instruction and one
// after a copy of it. On a branch or an adrp, which the kernel simulates, it takes one.
// `code` is all of the function, as it is in the running kernel.
std::optional<LateEntry> find_late_entry(std::string_view code) {
  Follower follower;
  bool has_ftrace_call = false;
  for (uint32_t at = 0; at + 4 <= code.size(); at += 4) {
    const Instruction it = decode(word_at(code, at));
    const Instruction next = decode(word_at(code, at + 4));
    const bool saves_link = it.op == Op::Move && it.rd == kFtraceLink && it.rm == kLr;
    if (at <= 4 && saves_link && (next.is_nop() || next.flow == Flow::Call)) {
      follower.pass_ftrace_call();
      has_ftrace_call = true;
      at += 4;
    } else if (is_simulated(it) || (it.flow == Flow::Call && has_ftrace_call)) {
      // Code with no frame may be assembler, which others jump into.
      if (!follower.has_frame() || may_come_back(code, at)) break;
      return follower.stop_at(at);
    } else if (!follower.step(it)) {
      break;  // As at a NOP, which a static key may turn into a branch.
    }
  }
  return std::nullopt;
}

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

#pragma GCC diagnostic error "-Wmissing-field-initializers"
extern const CodeTraits kCodeTraits{
    .usual_set = kCode,
    .thumb_set = kCode,
    .is_predicated = [](const InstructionSet&, std::string_view, size_t) { return false; },
    .is_thumb_nop = [](uint64_t, uint32_t) { return false; },
    .open_for_stubs = open_for_stubs,
    .stub_trigger = "compat_arm_syscall",
    .stub_trigger_argument = 0,
    .find_stub_register = nullptr,
    .find_late_entry = find_late_entry,
    .depth_below_fp = nullptr,
    .why_no_uprobe = why_no_uprobe,
    .is_table_jump = is_table_jump,
    .slot_of_plt_entry = slot_of_plt_entry,
    .has_short_jit = nullptr};

}  // namespace boardtap::arch::arm64
