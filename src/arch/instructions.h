// What an instruction does to the flow of control, and whether a kprobe on it always fires.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace boardtap::arch {

enum class InstructionSet : uint8_t { Arm, Thumb, Arm64 };

struct Instruction {
  uint32_t size = 4;
  bool falls_through = true;      // As a call does.
  std::optional<int64_t> branch;  // The distance from its own address to its target.
  bool is_computed_jump = false;  // As a switch makes. Its targets are not known.
  bool is_comparison = false;     // It changes the flags and nothing else.
  // It has a condition, in itself or from an IT. 32-bit kprobes fire only when that holds.
  bool is_predicated = false;
};

// `code` starts with an instruction, and `at` is the offset of one. None if `code` ends within it.
std::optional<Instruction> decode(InstructionSet set, std::string_view code, size_t at);

}  // namespace boardtap::arch
