// Chooses the instructions that a branch to a stub replaces, or says why none can be.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "arch/stub/code_file.h"

namespace boardtap::arch::stub {

// A function of the C library at which a stub must step in.
// In AArch64 code, FindTable is _dl_find_object and SearchTable is dl_iterate_phdr.
enum class Hook : uint8_t { None, FindTable, SearchTable, Prctl, Syscall, Advise };

inline constexpr const char* kHookIsThere =
    "boardtap hooks this function itself, to keep exceptions and seccomp working";

struct Probe {
  uint32_t address = 0;             // With the Thumb bit.
  bool is_entry = false;            // Each hit must be a call of a function.
  std::vector<uint32_t> selectors;  // As in wire/plan/user_plan.h.
  std::vector<uint32_t> return_selectors;
  Hook hook = Hook::None;
};

struct Patch {
  bool is_thumb = false;
  uint32_t original = 0;  // The four bytes that the branch replaces.
  // They start with those bytes, and run in the stub.
  std::vector<Instruction> moved;
  std::vector<Probe> probes;  // Each is at one of them, or just after the last.
  bool may_be_big_endian = false;

  uint32_t address() const { return moved.front().address; }
  uint32_t end() const { return moved.back().end(); }
};

// Takes probes by rising address.
class Patches {
 public:
  // `file` must outlive it. Nothing is patched within the `reserved` patches.
  Patches(const CodeFile& file, bool has_thumb2, std::vector<Patch> reserved = {})
      : file_(file), has_thumb2_(has_thumb2), reserved_(std::move(reserved)) {}

  // The reason if it cannot, as words to follow "cannot probe SITE: ".
  std::optional<std::string> add(const Probe& probe);
  const std::vector<Patch>& all() const { return patches_; }

 private:
  std::optional<std::string> make(uint32_t address, bool is_entry, Patch& patch) const;
  std::optional<std::string> why_not_inside(uint32_t address) const;
  bool is_reached_otherwise(uint32_t address, bool is_entry) const;
  std::optional<std::string> why_not_beside_hooks(const Patch& patch) const;
  bool leads_to(const Patch& patch, uint32_t address) const;

  const CodeFile& file_;
  bool has_thumb2_;
  std::vector<Patch> reserved_;
  std::vector<Patch> patches_;
};

// The reason that the first instruction of a function is no sign of a call, if there is one.
std::optional<std::string> why_not_entry(const CodeFile& file, uint32_t address);
// The reason that a function's return address must not be replaced, if there is one.
std::optional<std::string> why_not_return(const CodeFile& file, uint32_t address);

// The hooks for a C library, or for a static program.
std::vector<Probe> hooks_of(const CodeFile& file);

}  // namespace boardtap::arch::stub
