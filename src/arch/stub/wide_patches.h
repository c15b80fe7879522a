// Chooses the instruction that a branch to a stub replaces in AArch64 code.
//
// Only a function's entry is patched there, and only where its returns need a thunk.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "arch/stub/patches.h"

namespace boardtap::arch::stub {

inline constexpr uint32_t kSignWithA = 0xd503233f;  // paciasp
inline constexpr uint32_t kSignWithB = 0xd503237f;

// The instruction at `entry`, or the next if an indirect call must be able to land on that.
uint32_t wide_patch_address(const CodeFile& file, uint32_t entry);
// The reason if it cannot.
std::optional<std::string> make_wide_patch(const CodeFile& file, const Probe& probe, Patch& patch);
bool loops_to_wide_patch(const CodeFile& file, uint32_t entry);
bool copies_wide_link(const CodeFile& file, uint32_t entry);

// The distance of a branch, or of an address that the instruction makes or loads from.
struct WideOperand {
  int64_t distance = 0;
  uint32_t field = 0;  // The bits that hold it.
  bool is_branch = false;
};
std::optional<WideOperand> wide_operand(uint32_t instruction);

// A `br x16` or `br x17` that the program seldom runs. A stub enters the kernel by jumping to the
// uprobe that is put on it, and comes back by that register.
struct WideTrigger {
  uint32_t address = 0;
  uint32_t link = 0;
  uint32_t selector_register() const { return link ^ 1; }  // The other of the two.
};
std::optional<WideTrigger> find_wide_trigger(const CodeFile& file, const std::set<uint32_t>& taken);

}  // namespace boardtap::arch::stub
