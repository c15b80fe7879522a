// The instructions of one compiled function: where control can go, and where a kprobe sees it pass.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "arch/host/code.h"
#include "symbols/elf/address.h"
#include "symbols/elf/elf_image.h"

namespace boardtap::symbols {

class MachineCode {
 public:
  // `patched` has the addresses of static keys' branches and of their targets, in order.
  MachineCode(const ElfImage& file, std::span<const AddressRange> ranges,
              std::span<const TextOffset> patched);

  // The instructions of this function that are known to be able to run next.
  std::vector<uint64_t> successors(uint64_t address) const;

  // Where to put kprobes so that exactly one fires each time `address` is reached, with the same
  // registers and memory as there. None if there is no way.
  std::vector<uint64_t> watch(uint64_t address) const;

 private:
  struct Part {
    uint64_t start = 0;
    std::string_view bytes;
  };

  struct Decoded : arch::Instruction {
    bool is_predicated = false;
  };

  std::optional<Decoded> instruction_at(uint64_t address) const;
  bool is_only_fallen_into(uint64_t address) const;
  void find_targets() const;

  const ElfImage& file_;
  std::span<const TextOffset> patched_;
  const arch::CodeTraits& traits_;
  const arch::InstructionSet* set_ = &traits_.usual_set;
  std::vector<Part> parts_;
  mutable bool knows_targets_ = false;
  mutable bool has_computed_jump_ = false;
  mutable std::set<uint64_t> targets_;
};

}  // namespace boardtap::symbols
