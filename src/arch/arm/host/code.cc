#include "arch/host/code.h"

#include <cstddef>

#include "arch/arm/cpu.h"
#include "arch/arm/decode.h"
#include "arch/arm/stub/code_file.h"
#include "arch/arm/tracee.h"
#include "wire/plan/user_plan.h"

namespace boardtap::arch::arm {
namespace {

// What follows a halfword that cannot begin a 32-bit instruction is always a start.
bool starts_instruction(std::string_view code, size_t at) {
  bool is_start = true;
  for (; at >= 2 && starts_long_thumb(word_at(code, at - 2) & 0xffff); at -= 2)
    is_start = !is_start;
  return is_start;
}

// A kprobe on a Thumb branch fires whatever the branch's own condition.
bool is_predicated(const InstructionSet& set, std::string_view code, size_t at) {
  if (&set == &kArmCode) return decode_arm(word_at(code, at)).is_conditional;
  for (size_t back = 2; back <= kMaxItReach && back <= at; back += 2) {
    const Instruction it = decode_thumb(word_at(code, at - back));
    if (it.op != Op::IfThen || !starts_instruction(code, at - back)) continue;
    int left = it.immediate;
    for (size_t next = at - back + 2; next < at; --left) {
      next += decode_thumb(word_at(code, next)).size;
    }
    return left > 0;
  }
  return false;
}

// ARM code spells a NOP in one of two ways.
bool is_thumb_nop(uint64_t address, uint32_t word) {
  const Instruction it = decode_arm(word);
  const bool is_nop = it.is_nop() || (it.op == Op::Move && it.rd == R0 && it.rm == R0);
  return address % 4 != 0 || !is_nop || it.is_conditional || it.sets_flags;
}

std::optional<int32_t> depth_below_fp(std::string_view code) {
  std::optional<int32_t> depth;
  for (size_t at = 0; const auto it = kArmCode.at(code, at); at += 4) {
    if (it->is_conditional || it->sets_flags || it->rn != Sp) continue;
    if (it->op == Op::Compute && it->rd == Sp) return std::nullopt;  // As for alloca.
    if (it->op != Op::AddImmediate) continue;
    if (it->rd == Fp && it->immediate >= 0) {
      if (depth) return std::nullopt;
      depth = it->immediate;
    }
    if (it->rd == Sp && it->immediate < 0 && depth) *depth -= it->immediate;
  }
  return depth;
}

std::unique_ptr<stub::CodeFile> open_for_stubs(stub::FileContents file) {
  return std::make_unique<CodeFile>(std::move(file));
}

StubRegister find_stub_register(uint32_t number, bool is_return) {
  const RegisterNumbers& numbers = kCpu.registers;
  const auto saved = [&](uint32_t offset) { return StubRegister{numbers.sp, offset, true}; };
  if (is_return && (number == numbers.lr || number == numbers.pc)) {
    return saved(offsetof(StubFrame, return_address));
  }
  if (number == wire::kStubCallRegister) return saved(offsetof(StubFrame, r7));
  if (number == wire::kStubSelectorRegister) return saved(offsetof(StubFrame, ip));
  if (number == numbers.lr) return saved(offsetof(StubFrame, lr));
  if (number == numbers.status) return saved(offsetof(StubFrame, cpsr));
  if (number == numbers.sp) return {number, sizeof(StubFrame)};
  return {number == numbers.pc || number == kStubSiteRegister ? numbers.lr : number};
}

}  // namespace

#pragma GCC diagnostic error "-Wmissing-field-initializers"
extern const CodeTraits kCodeTraits{
    .usual_set = kArmCode,
    .thumb_set = kThumbCode,
    .is_predicated = is_predicated,
    .is_thumb_nop = is_thumb_nop,
    .open_for_stubs = open_for_stubs,
    .stub_trigger = "arm_syscall",
    .stub_trigger_argument = 1,
    .find_stub_register = find_stub_register,
    .find_late_entry = nullptr,
    .depth_below_fp = depth_below_fp,
    .why_no_uprobe = nullptr,
    .is_table_jump = nullptr,
    .slot_of_plt_entry = nullptr,
    .has_short_jit = [](std::string_view machine) { return machine < "armv7"; }};

}  // namespace boardtap::arch::arm
