// Writes the AArch64 instructions that stubs are made of.
#pragma once

#include <cstdint>
#include <utility>

#include "arch/arm64/tracee.h"
#include "arch/stub/layout.h"
#include "base/failure.h"

namespace boardtap::arch::arm64 {

enum Condition : uint8_t { Equal, NotEqual, Lower = 3, Higher = 8, Less = 11, Always = 14 };

// Registers are numbers. A method that ends in 32 works on their lower halves.
class Assembler : public stub::Buffer {
 public:
  static constexpr uint32_t kZero = 31;

  explicit Assembler(stub::Buffer start) : Buffer(std::move(start)) {}

  void move(uint32_t to, uint32_t from) { three(0xaa000000, to, kZero, from); }
  void move32(uint32_t to, uint32_t from) { three(0x2a000000, to, kZero, from); }
  // Sets the 16 bits from `lowest` on, and with `keeps` leaves the rest.
  void set(uint32_t to, uint32_t bits, uint32_t lowest = 0, bool keeps = false) {
    word((keeps ? 0xf2800000 : 0xd2800000) | lowest / 16 << 21 | (bits & 0xffff) << 5 | to);
  }
  void set32(uint32_t to, uint32_t value) {
    set(to, value);
    set(to, value >> 16, 16, true);
  }
  void add_number(uint32_t to, uint32_t from, int64_t amount) {
    const uint32_t size = fitted(amount < 0 ? -amount : amount, 13);
    word((amount < 0 ? 0xd1000000 : 0x91000000) | size << 10 | from << 5 | to);
  }
  void add(uint32_t to, uint32_t left, uint32_t right, uint32_t shift = 0) {
    three(0x8b000000 | shift << 10, to, left, right);
  }
  void subtract(uint32_t to, uint32_t left, uint32_t right, uint32_t shift = 0) {
    three(0xcb000000 | shift << 10, to, left, right);
  }
  void multiply32(uint32_t to, uint32_t left, uint32_t right) {
    three(0x1b007c00, to, left, right);
  }
  // The `width` bits from `lowest` on.
  void extract(uint32_t to, uint32_t from, uint32_t lowest, uint32_t width) {
    word(0xd3400000 | lowest << 16 | (lowest + width - 1) << 10 | from << 5 | to);
  }
  void compare(uint32_t left, uint32_t right, uint32_t shift = 0) {
    three(0xeb000000 | shift << 10, kZero, left, right);
  }
  void compare32_with(uint32_t left, uint32_t number) {
    word(0x7100001f | number << 10 | left << 5);
  }

  // The address of an offset in the stub, which may be before its header.
  void point(uint32_t to, int64_t offset) {
    word(0x10000000 | fitted((offset - here()) / 4, 19) << 5 | to);
  }
  void load_own(uint32_t to, int64_t offset, bool is_whole) {
    word((is_whole ? 0x58000000 : 0x18000000) | fitted((offset - here()) / 4, 19) << 5 | to);
  }
  void load(uint32_t to, uint32_t base, int64_t offset) { transfer(0xf8400000, to, base, offset); }
  void load32(uint32_t to, uint32_t base, int64_t offset) {
    transfer(0xb8400000, to, base, offset);
  }
  void store(uint32_t from, uint32_t base, int64_t offset) {
    transfer(0xf8000000, from, base, offset);
  }
  void push(uint32_t first, uint32_t second) { word(0xa9bf03e0 | second << 10 | first); }
  void pop(uint32_t first, uint32_t second) { word(0xa8c103e0 | second << 10 | first); }

  void jump(uint32_t to) { word(branch(here(), to)); }
  void call(uint32_t to) { word(branch(here(), to) | 0x80000000); }
  void jump_by(uint32_t reg) { word(0xd61f0000 | reg << 5); }
  void leave() { word(0xd65f03c0); }
  void jump_to_file(uint32_t link) {
    relocate(here(), wire::StubRelocation::Kind::Branch);
    word(link);
  }
  void system_call(uint32_t number) {
    set(8, number);
    word(kSystemCall);
  }

  // These give an instruction with a distance, for back() or ahead().
  static uint32_t when(uint32_t condition) { return 0x54000000 | condition; }
  static uint32_t if_zero(uint32_t reg) { return 0xb4000000 | reg; }
  static uint32_t unless_zero(uint32_t reg) { return 0xb5000000 | reg; }
  static uint32_t address_in(uint32_t reg) { return 0x10000000 | reg; }
  void back(uint32_t instruction, uint32_t to) {
    word(instruction | fitted((int64_t{to} - here()) / 4, 19) << 5);
  }
  // To where land() is then called.
  [[nodiscard]] uint32_t ahead(uint32_t instruction) {
    word(instruction);
    return here() - 4;
  }
  void land(uint32_t ahead) { add_at(ahead, fitted((here() - ahead) / 4, 19) << 5); }

 private:
  static uint32_t fitted(int64_t value, uint32_t width) {
    if (value >> (width - 1) != (value < 0 ? -1 : 0)) {
      throw Failure("too many functions of one file need a stub for their returns",
                    {"probe fewer of them"});
    }
    return static_cast<uint32_t>(value) & ((1U << width) - 1);
  }
  void three(uint32_t bits, uint32_t to, uint32_t left, uint32_t right) {
    word(bits | right << 16 | left << 5 | to);
  }
  void transfer(uint32_t bits, uint32_t value, uint32_t base, int64_t offset) {
    word(bits | fitted(offset, 9) << 12 | base << 5 | value);
  }
};

}  // namespace boardtap::arch::arm64
