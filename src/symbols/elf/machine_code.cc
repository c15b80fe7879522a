#include "symbols/elf/machine_code.h"

#include <algorithm>

namespace boardtap::symbols {

using arch::Instruction;
using arch::InstructionSet;

MachineCode::MachineCode(const Vmlinux& file, std::span<const AddressRange> ranges,
                         std::span<const TextOffset> patched)
    : file_(file), patched_(patched) {
  if (file.cpu().cpu == arch::Cpu::Arm64) set_ = InstructionSet::Arm64;
  for (const AddressRange& range : ranges) {
    parts_.push_back(
        {range.start, file.bytes_at({range.start}).substr(0, range.end - range.start)});
    const Symbol* symbol = file.symbols().containing(file.offset_of({range.start}));
    if (symbol != nullptr && symbol->is_thumb) set_ = InstructionSet::Thumb;
  }
}

std::optional<Instruction> MachineCode::instruction_at(uint64_t address) const {
  for (const Part& part : parts_) {
    const uint64_t at = address - part.start;
    if (at < part.bytes.size()) return arch::decode(set_, part.bytes, at);
  }
  return std::nullopt;
}

std::vector<uint64_t> MachineCode::successors(uint64_t address) const {
  std::vector<uint64_t> next;
  const std::optional<Instruction> instruction = instruction_at(address);
  if (!instruction) return next;
  if (instruction->falls_through) next.push_back(address + instruction->size);
  if (instruction->branch) next.push_back(address + *instruction->branch);
  return next;
}

// Constants among the instructions can only add targets, which errs on the safe side.
void MachineCode::find_targets() const {
  knows_targets_ = true;
  for (const Part& part : parts_) {
    targets_.insert(part.start);
    size_t at = 0;
    while (const std::optional<Instruction> instruction = arch::decode(set_, part.bytes, at)) {
      if (instruction->branch) targets_.insert(part.start + at + *instruction->branch);
      has_computed_jump_ |= instruction->is_computed_jump;
      at += instruction->size;
    }
  }
}

bool MachineCode::is_only_fallen_into(uint64_t address) const {
  if (!knows_targets_) find_targets();
  return !targets_.contains(address) &&
         !std::ranges::binary_search(patched_, file_.offset_of({address}));
}

std::vector<uint64_t> MachineCode::watch(uint64_t address) const {
  std::optional<Instruction> instruction = instruction_at(address);
  if (!instruction || !instruction->is_predicated) return {address};
  // Other instructions may have their condition from the `if` that guards the statement.
  if (!instruction->branch) return {};
  if (file_.is_program()) return {address};  // A stub is entered whatever the condition.

  if (set_ == InstructionSet::Arm && is_only_fallen_into(address)) {
    const std::optional<Instruction> before = instruction_at(address - 4);
    if (before && before->is_comparison && !before->is_predicated) return {address - 4};
  }
  // A probe on the branch sees it taken, and one on the next instruction sees it not taken.
  std::vector<uint64_t> probes{address};
  while (instruction && instruction->is_predicated && instruction->branch) {
    address += instruction->size;
    if (!is_only_fallen_into(address) || has_computed_jump_) return {};
    probes.push_back(address);
    instruction = instruction_at(address);
  }
  return instruction && !instruction->is_predicated ? probes : std::vector<uint64_t>();
}

}  // namespace boardtap::symbols
