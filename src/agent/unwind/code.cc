#include "agent/unwind/code.h"

#include <elf.h>

#include <algorithm>

namespace boardtap::agent::unwinding {
namespace {

using wire::UnwindRule;
using Kind = UnwindRule::Kind;

constexpr uint32_t kExit = 1;
constexpr uint32_t kSigreturn = 119;
constexpr uint32_t kRtSigreturn = 173;

// The number of the system call that 32-bit code makes with its next two instructions, or 0.
uint32_t system_call_at(Code& code, Word address, InstructionSet set) {
  const uint32_t first = code.word(address);
  if (set == InstructionSet::Arm) {
    const bool is_call = first >> 8 == 0xe3a070 && code.word(address + 4) >> 24 == 0xef;
    return is_call ? first & 0xff : 0;  // mov r7, #N; svc
  }
  if ((first & 0xffffff00) == 0xdf002700) return first & 0xff;  // movs r7, #N; svc
  const uint32_t wide = first & 0xff00ffff;                     // mov.w or movw
  const bool is_call =
      (wide == 0x0700f04f || wide == 0x0700f240) && code.half(address + 4) == 0xdf00;
  return is_call ? first >> 16 & 0xff : 0;
}

// Roughly, the logarithm of the odds that a word is an ARM instruction and not halves of Thumb
// ones.
int arm_likeness(uint32_t word) {
  const uint32_t top = word >> 24;
  const uint32_t middle = word >> 16 & 0xfff;
  const uint32_t condition = word >> 28;
  if (word == 0) return 0;
  if ((word & 0x0fffffd0) == 0x012fff10) return 8;  // bx and blx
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

// The low 31 bits of a word are a distance from that word.
Word target_of(Code& code, Word address) {
  return static_cast<uint32_t>(address + (static_cast<int32_t>(code.word(address) << 1) >> 1));
}

// The unwinding instructions of one function, as the ARM EHABI defines them.
class Opcodes {
 public:
  // They are the bytes of words, from the top down. `skipped` bytes of the first are not among
  // them.
  Opcodes(Code& code, Word address, uint32_t skipped, uint32_t more_words)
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
      if (number == 7) rule_.thumb_fp = rule_.end;
      if (number == 11) rule_.fp = rule_.end;
      if (number == 14) rule_.lr = rule_.end;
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

  Code& code_;
  Word address_;
  uint32_t at_;
  uint32_t end_;
  UnwindRule rule_{Kind::Sp, 0, kUnsaved, kUnsaved, kUnsaved};
};

// The second word of the last entry that starts at or before `address`. 0 if there is none.
Word entry_for(Code& code, Word address) {
  for (const process::ElfFile::Segment& segment : code.file().segments()) {
    if (segment.type != PT_ARM_EXIDX) continue;
    const auto table = static_cast<Word>(segment.address);
    Word low = 0;
    for (auto high = static_cast<Word>(segment.size / 8); low < high;) {
      const Word middle = low + (high - low) / 2;
      if ((target_of(code, table + 8 * middle) & ~Word{1}) <= address) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low == 0 ? 0 : table + 8 * low - 4;
  }
  return 0;
}

}  // namespace

uint32_t Code::half(Word address) {
  if (address - start_ >= size_) {
    start_ = address & ~Word{sizeof block_ - 1};
    size_ = file_.read(start_, block_, sizeof block_) & ~Word{1};
  }
  if (address - start_ >= size_) {  // Its segment starts inside the block.
    start_ = address & ~Word{1};
    size_ = file_.read(start_, block_, sizeof block_) & ~Word{1};
  }
  return address - start_ < size_ ? block_[(address - start_) / 2] : 0;
}

InstructionSet instruction_set_at(Code& code, Word address) {
  constexpr Word kWords = 48;
  constexpr int kMaxInherited = 10;  // The code may change its set at any function.
  if (code.file().word_size() == 8) return InstructionSet::Arm64;
  if (address % 4 != 0) return InstructionSet::Thumb;
  int likeness = arm_likeness(code.word(address));
  for (const Word step : {Word{4}, -Word{4}}) {
    int side = 0;
    for (Word i = kWords; i > 0; i--) {
      side = std::clamp(side + arm_likeness(code.word(address + i * step)), -kMaxInherited,
                        kMaxInherited);
    }
    likeness += side;
  }
  return likeness > 0 ? InstructionSet::Arm : InstructionSet::Thumb;
}

bool follows_call(Code& code, Word address, InstructionSet set) {
  const uint32_t last = code.word(address - 4);
  if (set == InstructionSet::Arm64) return last >> 26 == 0x25 || (last & 0xfeff0000) == 0xd63f0000;
  if (set == InstructionSet::Thumb) {
    return (last & 0xc000f800) == 0xc000f000 || (last >> 16 & 0xff87) == 0x4780;
  }
  return (last >> 24 & 0xf) == 0xb || last >> 25 == 0x7d || (last & 0x0ffffff0) == 0x012fff30 ||
         (code.word(address - 8) & 0x0fffffff) == 0x01a0e00f;  // mov lr, pc
}

bool saves_link(Code& code, Word from, Word to, InstructionSet set) {
  for (; from < to; from += set == InstructionSet::Thumb ? 2 : 4) {
    const uint32_t word = code.word(from);
    const bool saves = set == InstructionSet::Thumb
                           ? (word & 0xff00) == 0xb500 || (word & 0x4000ffff) == 0x4000e92d
                       : set == InstructionSet::Arm ? word >> 14 == 0xe92d4000 >> 14
                                                    : (word & 0xfe407fe0) == 0xa8007be0;
    if (saves) return true;
  }
  return false;
}

bool returns_from_signal(Code& code, Word address, InstructionSet set) {
  if (set == InstructionSet::Arm64) {
    return code.word(address) == 0xd2801168 && code.word(address + 4) == 0xd4000001;
  }
  const uint32_t number = system_call_at(code, address, set);
  return number == kSigreturn || number == kRtSigreturn;
}

bool ends_thread(Code& code, Word address, InstructionSet set) {
  if (set != InstructionSet::Arm64) return system_call_at(code, address, set) == kExit;
  return code.word(address) == 0xd2800ba8 && code.word(address + 4) == 0xd4000001;
}

UnwindRule exception_rule(Code& code, Word address) {
  constexpr uint32_t kCannotUnwind = 1;
  Word entry = code.file().word_size() == 4 ? entry_for(code, address) : 0;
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

}  // namespace boardtap::agent::unwinding
