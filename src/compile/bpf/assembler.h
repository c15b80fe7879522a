// Builds a BPF program from instructions and labels.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "compile/bpf/available.h"
#include "wire/plan/kernel_plan.h"

namespace boardtap::compile::bpf {

enum Reg : uint8_t { R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10 };

struct Address {
  Reg base = R10;
  int32_t offset = 0;
  Address operator+(int64_t bytes) const { return {base, static_cast<int32_t>(offset + bytes)}; }
};

// A register or an immediate.
struct Operand {
  Operand(Reg from) : source(BPF_X), reg(from) {}
  Operand(int32_t value) : imm(value) {}
  int source = BPF_K;
  Reg reg = R0;
  int32_t imm = 0;
};

struct Label {
  uint32_t id = 0;
};

constexpr bool fits_immediate(int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; }

class Assembler {
 public:
  // BPF has had "less than" jumps since Linux 4.14.
  explicit Assembler(bool has_less_than = true) : has_less_than_(has_less_than) {}

  // `op` is BPF_ADD, BPF_MOV and so on. The 64-bit forms sign-extend an immediate.
  void alu(int op, Reg dst, Operand b) { emit(BPF_ALU64 | op | b.source, dst, b.reg, 0, b.imm); }
  void alu32(int op, Reg dst, Operand b) { emit(BPF_ALU | op | b.source, dst, b.reg, 0, b.imm); }
  void move(Reg dst, Reg src) { alu(BPF_MOV, dst, src); }
  void constant(Reg dst, int64_t value);
  void relocated(Reg dst, wire::Relocation::Kind kind, uint32_t which, int64_t addend = 0);
  void pointer(Reg dst, Address to);

  // `size` is 1, 2, 4 or 8 bytes. A load zero-extends.
  void load(Reg dst, Address from, uint32_t size = 8);
  void store(Address to, Reg src, uint32_t size = 8);
  void store(Address to, int32_t imm, uint32_t size = 8);
  // On 4 bytes. With BPF_FETCH in `op`, `src` is given what they held.
  void atomic(int op, Address at, Reg src) {
    emit(BPF_STX | BPF_ATOMIC | BPF_W, at.base, src, at.offset, op);
  }

  void call(bpf_func_id helper) { emit(BPF_JMP | BPF_CALL, R0, R0, 0, helper); }
  void exit();  // With 0. Any other result would have the kernel write a sample of its own.

  Label label();
  void bind(Label label);
  void jump(Label to);
  void jump_if(int op, Reg a, Operand b, Label to);
  // The code that `body` emits is skipped if the comparison holds.
  void unless(int op, Reg a, Operand b, const auto& body) {
    const Label skipped = label();
    jump_if(op, a, b, skipped);
    body();
    bind(skipped);
  }

  // Of the paths so far. Whoever jumps back to a label must first forget what the way there undoes.
  Available& available() { return available_; }
  // Makes the last instruction one that is left out, unless need() is called for the fact.
  void only_for(Fact fact) { entries_.back().serves = fact; }
  void need(Fact fact) { needed_.set(fact); }
  // Puts a value in its place, in case a later recall() finds that it is there.
  void remember(Fact fact, Address place, Reg value);
  bool recall(Fact fact);

  size_t size() const { return entries_.size(); }
  size_t branches_since(size_t size) const;
  // The program that begins at `start`, less the code that it cannot reach, which the verifier
  // rejects. Empty if a jump is too long for BPF.
  std::optional<wire::BpfProgram> finish(Label start) const;

 private:
  struct Entry {
    wire::BpfInstruction instruction;
    std::optional<Label> target;
    std::optional<wire::Relocation> relocation;
    std::optional<Fact> serves;
  };

  void emit(int code, Reg dst, Reg src, int32_t offset, int32_t imm);
  void aim_at(Label to);
  void wide(Reg dst, int64_t value);
  std::vector<bool> reachable(size_t start) const;

  bool has_less_than_;
  std::vector<Entry> entries_;
  std::vector<size_t> labels_;
  std::vector<std::optional<Available>> arrivals_;  // For each label: of the jumps to it so far.
  Available available_;
  bool falls_through_ = true;
  Facts needed_;
};

}  // namespace boardtap::compile::bpf
