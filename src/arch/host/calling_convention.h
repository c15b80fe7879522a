// Where a function's arguments and result travel.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "arch/cpu.h"

namespace boardtap::arch {

// All that the conventions ask about a type.
struct Shape {
  uint64_t size = 0;       // 0 for void and for empty structs.
  uint32_t alignment = 1;  // For a struct, that of its most aligned member.
  bool is_composite = false;
  uint32_t floats = 0;         // For a float, or a struct of up to four of one kind: how many.
  bool is_by_address = false;  // A C++ class that cannot be copied as bytes.
};

// Whether code passes floats in their own registers, on a CPU that leaves the choice.
enum class Floats : uint8_t { Soft, Hard };

// A run of a value's bytes.
struct Slot {
  enum class Kind : uint8_t { Register, Stack };
  Kind kind = Kind::Register;
  uint64_t position = 0;  // The register's number, or bytes above the stack pointer at entry.
  uint64_t size = 0;
  bool operator==(const Slot&) const = default;
};

struct Passing {
  std::vector<Slot> slots;    // From the lowest byte up. None if it is out of a probe's sight.
  bool by_reference = false;  // The slots hold its address.
  bool operator==(const Passing&) const = default;
};

// Hands out registers and stack slots in order.
struct Allocator {
  const Architecture& cpu;
  uint32_t next_register = 0;
  uint64_t next_stack = 0;
  uint32_t used_floats = 0;  // As the CPU's convention counts them.

  uint64_t register_bytes_left() const {
    return uint64_t{cpu.registers.arguments - next_register} * cpu.word_size;
  }
  void skip_to_even_register() { next_register += next_register % 2; }
  void close_registers() { next_register = cpu.registers.arguments; }
  void take_registers(uint64_t size, Passing& passing);
  void take_stack(uint64_t size, bool double_aligned, Passing& passing);
};

enum class ResultPlace : uint8_t { Registers, FloatRegisters, Memory };

struct CallingConvention {
  Passing (*pass)(Allocator& allocator, Shape argument, Floats floats);
  ResultPlace (*place_result)(const Shape& result, Floats floats);
  bool result_address_is_argument;  // A hidden first one. Otherwise it has a register to itself.
};

// At the function's first instruction. Named arguments of a variadic function go the same way.
std::vector<Passing> pass_arguments(const Architecture& cpu, const Shape& result,
                                    std::span<const Shape> arguments, Floats floats = Floats::Soft);

// At its return. A result that goes through memory has no slots: the callee need not keep the
// address.
Passing pass_result(const Architecture& cpu, const Shape& result, Floats floats = Floats::Soft);

}  // namespace boardtap::arch
