// Writes the ARM and Thumb-2 instructions that stubs are made of.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <utility>
#include <vector>

#include "arch/arm/tracee.h"
#include "arch/stub/layout.h"

namespace boardtap::arch::arm {

enum class Alu : uint32_t {
  And,
  Sub = 2,
  Add = 4,
  Test = 8,
  Compare = 10,
  Or = 12,
  Move,
  Clear,
  Not
};

// The second operand of an ARM instruction.
struct Operand {
  uint32_t bits;

  static Operand number(uint32_t value) {
    for (int turn = 0; turn < 16; turn++) {
      const uint32_t low = std::rotl(value, 2 * turn);
      if (low < 256) return {1U << 25 | static_cast<uint32_t>(turn) << 8 | low};
    }
    throw std::logic_error("a stub's constant does not fit in an instruction");
  }
  static Operand reg(Reg which, uint32_t left = 0) { return {left << 7 | which}; }
  static Operand right(Reg which, uint32_t by) { return {by << 7 | 0x20 | which}; }
};

constexpr uint32_t set_of(std::initializer_list<Reg> registers) {
  uint32_t set = 0;
  for (const Reg reg : registers) set |= 1U << reg;
  return set;
}

// ARM instructions are those of ARMv5.
class Assembler : public stub::Buffer {
 public:
  explicit Assembler(stub::Buffer start = {}) : Buffer(std::move(start)) {}

  void half(uint32_t bits) { append(static_cast<uint16_t>(bits)); }
  void wide(uint32_t first, uint32_t second) { word(second << 16 | first); }
  void align() {
    if (here() % 4 != 0) half(0xbf00);
  }

  // These load from the next pool().
  void thumb_address(Reg to, uint32_t link) {
    literals_.push_back({here(), link, true, true});
    wide(0xf8df, to << 12);
  }
  void arm_address(Reg to, uint32_t link, uint32_t when = Always) {
    literals_.push_back({here(), link, false, true});
    load(to, Pc, 0, when);
  }
  void constant(Reg to, uint32_t value) {
    literals_.push_back({here(), value, false, false});
    load(to, Pc, 0);
  }
  // The instruction before it must not fall through. Those that load from it are 4 bytes or more
  // before it, so only an ARM one can find it behind its pc.
  void pool() {
    align();
    for (const Literal& literal : literals_) {
      if (literal.is_thumb) {
        add_at(literal.at + 2, static_cast<uint16_t>(here() - ((literal.at + 4) & ~3U)));
      } else if (here() >= literal.at + 8) {
        add_at(literal.at, here() - literal.at - 8);
      } else {
        add_at(literal.at, 4 - kUp);
      }
      literal.is_address ? address(literal.value) : word(literal.value);
    }
    literals_.clear();
  }

  // A call from Thumb code to ARM code: b.w becomes blx, which counts from an aligned pc.
  void thumb_call(uint32_t to) { word(branch((here() & ~3U) | 1, to) ^ 0x50000000); }

  // The rest are ARM instructions.
  void arm(uint32_t bits, uint32_t when = Always) { word(when << 28 | bits); }
  void alu(Alu op, Reg to, Reg left, Operand right, uint32_t when = Always) {
    arm(static_cast<uint32_t>(op) << 21 | left << 16 | to << 12 | right.bits, when);
  }
  // Sets the flags as well.
  void flags(Alu op, Reg to, Reg left, Operand right, uint32_t when = Always) {
    alu(op, to, left, {right.bits | 1U << 20}, when);
  }
  void compare(Reg left, Operand right, uint32_t when = Always) {
    flags(Alu::Compare, R0, left, right, when);
  }
  void compare(Reg left, uint32_t right, uint32_t when = Always) {
    compare(left, Operand::number(right), when);
  }
  void move(Reg to, Reg from) { alu(Alu::Move, to, R0, Operand::reg(from)); }
  void move(Reg to, int32_t value) {
    alu(value < 0 ? Alu::Not : Alu::Move, to, R0,
        Operand::number(static_cast<uint32_t>(value < 0 ? ~value : value)));
  }
  void add(Reg to, Reg from, int64_t amount) {
    alu(amount < 0 ? Alu::Sub : Alu::Add, to, from,
        Operand::number(static_cast<uint32_t>(amount < 0 ? -amount : amount)));
  }
  // The address of an offset in the stub, which may be before its header.
  void point(Reg to, int64_t offset) { add(to, Pc, offset - here() - 8); }
  void load(Reg to, Reg base, int64_t offset, uint32_t when = Always) {
    transfer(1U << 20, to, base, offset, when);
  }
  void store(Reg from, Reg base, int64_t offset) { transfer(0, from, base, offset, Always); }
  void load_own(Reg to, int64_t offset) { load(to, Pc, offset - here() - 8); }
  void push(uint32_t set) { arm(0x092d0000 | set); }
  void pop(uint32_t set) { arm(0x08bd0000 | set); }
  void exchange(Reg to, uint32_t when = Always) { arm(0x012fff10 | to, when); }
  void call(uint32_t to) { arm(0x0b000000 | words_to(to)); }
  void jump(uint32_t to, uint32_t when = Always) { arm(0x0a000000 | words_to(to), when); }
  // A jump to where land() is then called.
  [[nodiscard]] uint32_t leap(uint32_t when = Always) {
    arm(0x0a000000, when);
    return here() - 4;
  }
  void land(uint32_t leap) { add_at(leap, (here() - leap - 8) >> 2 & 0xffffff); }

 private:
  static constexpr uint32_t kUp = 1U << 23;

  struct Literal {
    uint32_t at;
    uint32_t value;
    bool is_thumb;
    bool is_address;
  };

  uint32_t words_to(uint32_t to) const { return (to - here() - 8) >> 2 & 0xffffff; }
  void transfer(uint32_t loads, Reg value, Reg base, int64_t offset, uint32_t when) {
    const uint32_t distance =
        offset < 0 ? static_cast<uint32_t>(-offset) : kUp | static_cast<uint32_t>(offset);
    arm(0x05000000 | loads | base << 16 | value << 12 | distance, when);
  }

  std::vector<Literal> literals_;
};

}  // namespace boardtap::arch::arm
