#include "compile/bpf/assembler.h"

namespace boardtap::compile::bpf {
namespace {

int size_code(uint32_t size) {
  return size == 1 ? BPF_B : size == 2 ? BPF_H : size == 4 ? BPF_W : BPF_DW;
}

}  // namespace

void Assembler::emit(int code, Reg dst, Reg src, int32_t offset, int32_t imm) {
  entries_.push_back({{static_cast<uint8_t>(code), dst, src, static_cast<int16_t>(offset), imm}});
}

void Assembler::wide(Reg dst, int64_t value) {
  emit(BPF_LD | BPF_DW, dst, R0, 0, static_cast<int32_t>(value));
  emit(0, R0, R0, 0, static_cast<int32_t>(value >> 32));
}

void Assembler::constant(Reg dst, int64_t value) {
  if (fits_immediate(value)) return alu(BPF_MOV, dst, static_cast<int32_t>(value));
  wide(dst, value);
}

void Assembler::relocated(Reg dst, wire::Relocation::Kind kind, uint32_t which, int64_t addend) {
  wide(dst, addend);
  entries_[entries_.size() - 2].relocation = {0, kind, which};
}

void Assembler::pointer(Reg dst, Address to) {
  if (dst != to.base) move(dst, to.base);
  if (to.offset != 0) alu(BPF_ADD, dst, to.offset);
}

void Assembler::load(Reg dst, Address from, uint32_t size) {
  emit(BPF_LDX | BPF_MEM | size_code(size), dst, from.base, from.offset, 0);
}

void Assembler::store(Address to, Reg src, uint32_t size) {
  emit(BPF_STX | BPF_MEM | size_code(size), to.base, src, to.offset, 0);
}

void Assembler::store(Address to, int32_t imm, uint32_t size) {
  emit(BPF_ST | BPF_MEM | size_code(size), to.base, R0, to.offset, imm);
}

void Assembler::exit() {
  constant(R0, 0);
  emit(BPF_JMP | BPF_EXIT, R0, R0, 0, 0);
  falls_through_ = false;
}

Label Assembler::label() {
  labels_.push_back(0);
  arrivals_.emplace_back();
  return {static_cast<uint32_t>(labels_.size() - 1)};
}

void Assembler::bind(Label label) {
  labels_[label.id] = entries_.size();
  const std::optional<Available>& arrived = arrivals_[label.id];
  if (!arrived) return;
  if (!falls_through_) available_ = *arrived;
  available_.meet(*arrived);
  falls_through_ = true;
}

void Assembler::aim_at(Label to) {
  entries_.back().target = to;
  if (!falls_through_) return;
  std::optional<Available>& arrived = arrivals_[to.id];
  if (!arrived) arrived = available_;
  arrived->meet(available_);
}

void Assembler::jump(Label to) {
  emit(BPF_JMP | BPF_JA, R0, R0, 0, 0);
  aim_at(to);
  falls_through_ = false;
}

void Assembler::jump_if(int op, Reg a, Operand b, Label to) {
  const int opposite = op == BPF_JLT    ? BPF_JGE
                       : op == BPF_JLE  ? BPF_JGT
                       : op == BPF_JSLT ? BPF_JSGE
                       : op == BPF_JSLE ? BPF_JSGT
                                        : BPF_JA;
  if (!has_less_than_ && opposite != BPF_JA) return unless(opposite, a, b, [&] { jump(to); });
  emit(BPF_JMP | op | b.source, a, b.reg, 0, b.imm);
  aim_at(to);
}

void Assembler::remember(Fact fact, Address place, Reg value) {
  store(place, value);
  only_for(fact);
  available_.facts.set(fact);
}

bool Assembler::recall(Fact fact) {
  if (available_.facts[fact]) need(fact);
  return available_.facts[fact];
}

size_t Assembler::branches_since(size_t size) const {
  size_t count = 0;
  for (size_t at = size; at < entries_.size(); at++) {
    count += entries_[at].target && entries_[at].instruction.code != (BPF_JMP | BPF_JA) ? 1 : 0;
  }
  return count;
}

std::vector<bool> Assembler::reachable(size_t start) const {
  std::vector<bool> reached(entries_.size());
  std::vector<size_t> starts{start};
  while (!starts.empty()) {
    size_t at = starts.back();
    starts.pop_back();
    for (; at < entries_.size() && !reached[at]; at++) {
      reached[at] = true;
      const Entry& entry = entries_[at];
      if (entry.target) starts.push_back(labels_[entry.target->id]);
      const int code = entry.instruction.code;
      if (code == (BPF_JMP | BPF_JA) || code == (BPF_JMP | BPF_EXIT)) break;
    }
  }
  return reached;
}

std::optional<wire::BpfProgram> Assembler::finish(Label start) const {
  std::vector<bool> kept = reachable(labels_[start.id]);
  size_t next_kept = entries_.size();
  for (size_t at = entries_.size(); at-- > 0;) {
    if (const auto& fact = entries_[at].serves; fact && !needed_[*fact]) kept[at] = false;
    if (const auto& target = entries_[at].target) {
      const size_t to = labels_[target->id];
      if (to > at && to <= next_kept) kept[at] = false;  // It only skips what is not there.
    }
    if (kept[at]) next_kept = at;
  }
  // The later iterations of an inner loop start after code that they can reach.
  const size_t first = labels_[start.id];
  const bool starts_later = next_kept < first;
  std::vector<int64_t> position(entries_.size() + 1, starts_later ? 1 : 0);
  for (size_t at = 0; at < entries_.size(); at++) position[at + 1] = position[at] + kept[at];

  wire::BpfProgram program;
  if (starts_later) {
    if (position[first] > INT16_MAX) return std::nullopt;
    program.code.push_back(
        {.code = BPF_JMP | BPF_JA, .offset = static_cast<int16_t>(position[first] - 1)});
  }
  for (size_t at = 0; at < entries_.size(); at++) {
    if (!kept[at]) continue;
    Entry entry = entries_[at];
    if (entry.target) {
      const int64_t distance = position[labels_[entry.target->id]] - position[at] - 1;
      if (distance < INT16_MIN || distance > INT16_MAX) return std::nullopt;
      entry.instruction.offset = static_cast<int16_t>(distance);
    }
    if (entry.relocation) {
      entry.relocation->at = static_cast<uint32_t>(position[at]);
      program.relocations.push_back(*entry.relocation);
    }
    program.code.push_back(entry.instruction);
  }
  return program;
}

}  // namespace boardtap::compile::bpf
