// Where arguments and results travel, by AAPCS, with or without its VFP variant, and AAPCS64.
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

// Whether 32-bit code passes floats in their own registers, as AArch64 code always does.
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

// At the function's first instruction. Named arguments of a variadic function go the same way.
std::vector<Passing> pass_arguments(const Architecture& cpu, const Shape& result,
                                    std::span<const Shape> arguments, Floats floats = Floats::Soft);

// At its return. A result that goes through memory has no slots: the callee need not keep the
// address.
Passing pass_result(const Architecture& cpu, const Shape& result, Floats floats = Floats::Soft);

}  // namespace boardtap::arch
