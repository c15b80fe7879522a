// Unwinding 32-bit programs: .ARM.exidx, telling ARM code from Thumb, and the kernel's own pages.
#include "arch/unwind.h"

#include <elf.h>

#include <algorithm>

#include "arch/arm/cpu.h"
#include "arch/arm/decode.h"

namespace boardtap::arch::arm {
namespace {

using Word = CodeReader::Address;
using Kind = UnwindRule::Kind;

// Roughly, the logarithm of the odds that a word is an ARM instruction and not halves of Thumb
// ones.
int arm_likeness(uint32_t word) {
  const uint32_t top = word >> 24;
  const uint32_t middle = word >> 16 & 0xfff;
  const uint32_t condition = word >> 28;
  if (word == 0) return 0;
  if (const Instruction it = decode_arm(word); it.op == Op::Branch && !it.is_pc_relative) return 8;
  if (condition == 0xe) {
    const bool is_common = top == 0xe1 || top == 0xe2 || top == 0xe3 || top == 0xe5;
    return is_common ? 4 : middle == 0x92d || middle == 0x8bd ? 1 : 0;
  }
  if (condition == 0xf) return top >= 0xf2 && top <= 0xf5 ? 0 : -4;  // NEON and pld
  if (condition != 2 && (middle == 0xa00 || middle == 0xaff || middle == 0x1a0)) return 3;
  // Overflow and the sign are seldom tested, and their codes are Thumb's moves and loads.
  if (condition >= 4 && condition <= 7) return -4;
  if ((middle & 0xfc0) == 0x880) return 3;  // ldm and stm
  return (top & 0xf) <= 5 ? -1 : -3;
}

// perf does not give the status register, so this goes by the look of the code.
const InstructionSet& instruction_set_at(CodeReader& code, Word address, bool is_return) {
  constexpr Word kWords = 48;
  constexpr int kMaxInherited = 10;  // The code may change its set at any function.
  if (is_return) return address % 2 != 0 ? kThumbCode : kArmCode;
  if (address % 4 != 0) return kThumbCode;
  int likeness = arm_likeness(code.word(address));
  for (const Word step : {Word{4}, -Word{4}}) {
    int side = 0;
    for (Word i = kWords; i > 0; i--) {
      side = std::clamp(side + arm_likeness(code.word(address + i * step)), -kMaxInherited,
                        kMaxInherited);
    }
    likeness += side;
  }
  return likeness > 0 ? kArmCode : kThumbCode;
}

// The low 31 bits of a word are a distance from that word.
Word target_of(CodeReader& code, Word address) {
  return static_cast<uint32_t>(address + (static_cast<int32_t>(code.word(address) << 1) >> 1));
}

// The unwinding instructions of one function, as the ARM EHABI defines them.
class Opcodes {
 public:
  // They are the bytes of words, from the top down. `skipped` bytes of the first are not among
  // them.
  Opcodes(CodeReader& code, Word address, uint32_t skipped, uint32_t more_words)
      : code_(code), address_(address), at_(skipped), end_(4 * (more_words + 1)) {}

  UnwindRule run() {
    for (uint32_t opcode = next(); opcode != kFinish; opcode = next()) {
      if (!apply(opcode)) return {};
    }
    for (int32_t* saved : {&rule_.lr, &rule_.fp, &rule_.thumb_fp}) {
      *saved = *saved == kUnsaved ? 0 : *saved - rule_.end;
    }
    return rule_;
  }

 private:
  static constexpr uint32_t kFinish = 0xb0;
  static constexpr int32_t kUnsaved = INT32_MIN;

  uint32_t next() {
    if (at_ >= end_) return kFinish;
    const uint32_t word = code_.word(address_ + (at_ & ~3U));
    return word >> (24 - 8 * (at_++ & 3)) & 0xff;
  }

  bool skip(uint32_t bytes) {
    rule_.end = static_cast<int32_t>(static_cast<uint32_t>(rule_.end) + bytes);
    return rule_.end > -(1 << 28) && rule_.end < 1 << 28;
  }

  bool pop(uint32_t registers) {
    for (uint32_t number = 0; number < 16; number++) {
      if ((registers >> number & 1) == 0) continue;
      if (number == R7) rule_.thumb_fp = rule_.end;
      if (number == Fp) rule_.fp = rule_.end;
      if (number == Lr) rule_.lr = rule_.end;
      rule_.end += 4;
    }
    return registers != 0 && (registers & 0xa000) == 0;  // Not sp or pc.
  }

  bool apply(uint32_t opcode) {
    if (opcode < 0x40) return skip(4 * opcode + 4);
    if (opcode < 0x80) return skip(-(4 * (opcode & 0x3f) + 4));
    if (opcode < 0x90) return pop((opcode & 0xf) << 12 | next() << 4);
    if (opcode < 0xa0) {
      const bool is_first =
          rule_.lr == kUnsaved && rule_.fp == kUnsaved && rule_.thumb_fp == kUnsaved;
      rule_.kind = opcode == 0x97 ? Kind::ThumbFp : Kind::Fp;
      rule_.end = 0;
      return is_first && (opcode == 0x97 || opcode == 0x9b);
    }
    if (opcode < 0xb0) return pop(((0x20 << (opcode & 7)) - 0x10) | (opcode & 8) << 11);
    if (opcode == 0xb1) return pop(next() & 0xf);
    if (opcode == 0xb2) {
      uint32_t words = 0;
      for (uint32_t shift = 0, byte = 0x80; byte >= 0x80 && shift < 28; shift += 7) {
        byte = next();
        words |= (byte & 0x7f) << shift;
      }
      return skip(0x204 + 4 * words);
    }
    // Floating-point registers. The older form has a word of padding.
    if (opcode == 0xb3) return skip(8 * (next() & 0xf) + 12);
    if ((opcode & 0xf8) == 0xb8) return skip(8 * (opcode & 7) + 12);
    if (opcode == 0xc8 || opcode == 0xc9) return skip(8 * (next() & 0xf) + 8);
    return (opcode & 0xf8) == 0xd0 && skip(8 * (opcode & 7) + 8);
  }

  CodeReader& code_;
  Word address_;
  uint32_t at_;
  uint32_t end_;
  UnwindRule rule_{Kind::Sp, 0, kUnsaved, kUnsaved, kUnsaved};
};

// The second word of the last entry that starts at or before `address`. 0 if there is none.
Word entry_for(CodeReader& code, Word address) {
  const auto [table, size] = code.segment(PT_ARM_EXIDX);
  Word low = 0;
  for (Word high = size / 8; low < high;) {
    const Word middle = low + (high - low) / 2;
    if (code_address(target_of(code, table + 8 * middle)) <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low == 0 ? 0 : table + 8 * low - 4;
}

UnwindRule exception_rule(CodeReader& code, Word address) {
  constexpr uint32_t kCannotUnwind = 1;
  Word entry = entry_for(code, address);
  if (entry == 0 || code.word(entry) == kCannotUnwind) return {};
  if (code.word(entry) >> 31 == 0) entry = target_of(code, entry);
  const uint32_t head = code.word(entry);
  if (head >> 24 == 0x80) return Opcodes(code, entry, 1, 0).run();
  if (head >> 24 == 0x81 || head >> 24 == 0x82)
    return Opcodes(code, entry, 2, head >> 16 & 0xff).run();
  if (head >> 31 != 0 || head == 0) return {};
  // That was a personality routine. Those of GCC and LLVM keep the opcodes in the next word on.
  return Opcodes(code, entry + 4, 1, code.word(entry + 4) >> 24).run();
}

UnwindRule rule_in_kernel_page(std::string_view name, Word offset, bool is_return) {
  // In "[vectors]", only this helper uses the stack.
  constexpr Word kCompareExchange64 = 0xf60;
  constexpr Word kMemoryBarrier = 0xfa0;
  // Before Linux 5.2, arm64 has no "[sigpage]", and its code is in the 64 bytes from here.
  constexpr Word kSignalReturns = 0x500;
  if (name == "[sigpage]" && is_return) return {Kind::Signal};
  if (name != "[vectors]") return {};
  if (is_return && offset >> 6 == kSignalReturns >> 6) return {Kind::Signal};
  return {offset < kCompareExchange64 || offset >= kMemoryBarrier ? Kind::Sp : Kind::None};
}

// The older struct sigframe starts with a mark, and struct rt_sigframe with a siginfo.
uint32_t signal_registers(uint32_t first_word) { return first_word == 0x5ac3c35a ? 32 : 160; }

// ARMv4 calls by `mov lr, pc` and a jump.
bool follows_link_and_jump(CodeReader& code, Word address, const InstructionSet& set) {
  const Instruction link = code.instruction(address - 8, set);
  return &set == &kArmCode && link.op == Op::Move && !link.sets_flags &&
         link.rd == kCpu.registers.lr && link.rm == kCpu.registers.pc;
}

}  // namespace

#pragma GCC diagnostic error "-Wmissing-field-initializers"
const UnwindTraits kUnwindTraits{.cpu = kCpu,
                                 .instruction_set_at = instruction_set_at,
                                 .follows_link_and_jump = follows_link_and_jump,
                                 .exception_rule = exception_rule,
                                 .rule_in_kernel_page = rule_in_kernel_page,
                                 .signal_registers = signal_registers,
                                 .exit = 1,
                                 .sigreturn = 119,
                                 .rt_sigreturn = 173};

}  // namespace boardtap::arch::arm
