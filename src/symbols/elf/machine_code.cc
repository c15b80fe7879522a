#include "symbols/elf/machine_code.h"

#include <algorithm>

namespace boardtap::symbols {

using arch::Flow;

MachineCode::MachineCode(const ElfImage& file, std::span<const AddressRange> ranges,
                         std::span<const TextOffset> patched)
    : file_(file), patched_(patched), traits_(arch::code_traits(file.cpu().cpu)) {
  for (const AddressRange& range : ranges) {
    parts_.push_back(
        {range.start, file.bytes_at({range.start}).substr(0, range.end - range.start)});
    const Symbol* symbol = file.symbol_at(range.start);
    if (symbol != nullptr && symbol->is_thumb) set_ = &traits_.thumb_set;
  }
}

std::optional<MachineCode::Decoded> MachineCode::instruction_at(uint64_t address) const {
  for (const Part& part : parts_) {
    const uint64_t at = address - part.start;
    if (at >= part.bytes.size()) continue;
    const std::optional<arch::Instruction> it = set_->at(part.bytes, at);
    if (it) return Decoded{*it, traits_.is_predicated(*set_, part.bytes, at)};
    break;
  }
  return std::nullopt;
}

std::vector<uint64_t> MachineCode::successors(uint64_t address) const {
  std::vector<uint64_t> next;
  const std::optional<Decoded> instruction = instruction_at(address);
  if (!instruction) return next;
  if (instruction->falls_through() || instruction->is_predicated)
    next.push_back(address + instruction->size);
  if (instruction->flow == Flow::Jump) next.push_back(instruction->target(address));
  return next;
}

// Constants among the instructions can only add targets, which errs on the safe side.
void MachineCode::find_targets() const {
  knows_targets_ = true;
  for (const Part& part : parts_) {
    targets_.insert(part.start);
    size_t at = 0;
    while (const auto instruction = set_->at(part.bytes, at)) {
      if (instruction->flow == Flow::Jump) targets_.insert(instruction->target(part.start + at));
      has_computed_jump_ |= instruction->flow == Flow::IndirectJump && !instruction->is_malformed;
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
  std::optional<Decoded> instruction = instruction_at(address);
  if (!instruction || !instruction->is_predicated) return {address};
  // Other instructions may have their condition from the `if` that guards the statement.
  if (instruction->flow != Flow::Jump) return {};
  if (file_.is_program()) return {address};  // A stub is entered whatever the condition.

  // Only where all instructions have one size is it certain which comes before.
  if (set_->alignment == 4 && is_only_fallen_into(address)) {
    const std::optional<Decoded> before = instruction_at(address - 4);
    if (before && before->op == arch::Op::Compare && !before->is_predicated) return {address - 4};
  }
  // A probe on the branch sees it taken, and one on the next instruction sees it not taken.
  std::vector<uint64_t> probes{address};
  while (instruction && instruction->is_predicated && instruction->flow == Flow::Jump) {
    address += instruction->size;
    if (!is_only_fallen_into(address) || has_computed_jump_) return {};
    probes.push_back(address);
    instruction = instruction_at(address);
  }
  return instruction && !instruction->is_predicated ? probes : std::vector<uint64_t>();
}

}  // namespace boardtap::symbols
