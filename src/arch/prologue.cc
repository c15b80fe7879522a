#include "arch/prologue.h"

#include <cstring>

#include "arch/instructions.h"

namespace boardtap::arch {
namespace {

constexpr uint32_t kShadowStack = 18;
constexpr uint32_t kLink = 30;
constexpr uint32_t kSp = 31;  // Or the zero register, as the instruction has it.
constexpr uint32_t kPc = 32;

constexpr uint32_t kSaveLinkForFtrace = 0xaa1e03e9;  // mov x9, x30
constexpr uint32_t kPushToShadowStack = 0xf800865e;  // str x30, [x18], #8
constexpr uint32_t kSignLink = 0xd503233f;           // paciasp
constexpr uint32_t kLandingPad = 0xd503245f;         // bti c
constexpr uint32_t kNop = 0xd503201f;
constexpr uint32_t kKprobeTrap = 0xd4200080;

uint32_t word_at(std::string_view code, size_t at) {
  uint32_t word = 0;
  if (at + 4 <= code.size()) std::memcpy(&word, &code[at], 4);
  return word;
}

struct Word {
  uint32_t bits;

  bool is(uint32_t mask, uint32_t value) const { return (bits & mask) == value; }
  uint32_t field(int low, int width) const { return (bits >> low) & ((1U << width) - 1); }
  int64_t signed_field(int low, int width) const {
    return static_cast<int32_t>(bits << (32 - low - width)) >> (32 - width);
  }
  uint32_t target() const { return field(0, 5); }
  uint32_t base() const { return field(5, 5); }

  bool is_call() const { return is(0xfc000000, 0x94000000); }
  // b.cond, cbz, tbz, adr and adrp. A plain b may be a static key, which the kernel will not probe.
  bool is_simulated() const {
    return is(0xff000010, 0x54000000) || is(0x7c000000, 0x34000000) || is(0x1f000000, 0x10000000);
  }
};

// Follows the registers through the few kinds of instruction that start a compiled function.
class Follower {
 public:
  Follower() {
    for (uint32_t i = 0; i <= kSp; i++) values_[i] = Value{i};
  }

  bool has_frame() const { return has_frame_; }

  // False for one that it does not know, or that has an effect which a handler could see.
  bool step(Word word) {
    if (word.bits == kLandingPad) return true;
    if (word.bits == kSignLink) return lose(kLink);
    if (word.bits == kPushToShadowStack) return lose(kShadowStack);
    // mrs of sp_el0 and tpidr_el1: the current task and CPU
    if (word.is(~31U, 0xd5384100) || word.is(~31U, 0xd538d080)) return lose(word.target());
    if (word.is(0xbf800000, 0x91000000)) {  // add and sub of a constant, and mov to or from sp
      const int64_t amount = int64_t{word.field(10, 12)} << 12 * word.field(22, 1);
      return add(word.target(), word.base(), word.field(30, 1) != 0 ? -amount : amount);
    }
    if (word.is(0xffe0ffe0, 0xaa0003e0) && word.target() != kSp && word.field(16, 5) != kSp) {
      return add(word.target(), word.field(16, 5), 0);  // mov
    }
    if (word.is(0x1c000000, 0x10000000) || word.is(0x0e000000, 0x0a000000)) return compute(word);
    if (word.is(0x3e000000, 0x28000000)) return transfer_pair(word);
    return word.is(0x3e000000, 0x38000000) && transfer(word);
  }

  // ftrace may be turned on at any time. Its call keeps only the arguments and what a callee must.
  void pass_ftrace_call() {
    for (uint32_t i = 9; i <= kShadowStack; i++) lose(i);
    lose(kLink);
    has_frame_ = true;
  }

  LateEntry stop_at(uint32_t offset) const {
    LateEntry entry{offset};
    for (uint32_t i = 0; i <= kSp; i++) {
      const std::optional<Value>& value = values_[i];
      if (value && (!entry.registers[value->origin] || value->origin == i)) {
        entry.registers[value->origin] = {i, -value->addend};
      }
    }
    entry.registers[kPc] = {kPc, -int64_t{offset}};
    return entry;
  }

 private:
  // What register `origin` held at the entry, plus `addend`.
  struct Value {
    uint32_t origin = 0;
    int64_t addend = 0;
  };

  bool lose(uint32_t index) {
    if (index != kSp) values_[index].reset();
    return true;
  }

  bool add(uint32_t to, uint32_t from, int64_t amount) {
    std::optional<Value> value = values_[from];
    if (value) value->addend += amount;
    values_[to] = value;
    return true;
  }

  bool compute(Word word) {
    const bool compares = word.is(0x3f000000, 0x31000000) || word.is(0x3f000000, 0x2b000000);
    const bool tests = word.is(0x7f800000, 0x72000000) || word.is(0x7f000000, 0x6a000000);
    return (word.target() != kSp || compares || tests) && lose(word.target());
  }

  bool transfer_pair(Word word) {
    const uint32_t mode = word.field(23, 2);
    const int64_t size = word.field(31, 1) != 0 ? 8 : 4;
    if (word.field(30, 1) != 0 || mode == 0) return false;
    const int64_t offset = word.signed_field(15, 7) * size;
    const bool loads = word.field(22, 1) != 0;
    if (!loads && !writes_frame(word.base(), (mode == 1 ? 0 : offset) + 2 * size)) return false;
    if (mode != 2) add(word.base(), word.base(), offset);
    return !loads || (lose(word.target()) && lose(word.field(10, 5)));
  }

  bool transfer(Word word) {
    const int64_t size = int64_t{1} << word.field(30, 2);
    const bool loads = word.field(22, 2) != 0;
    const bool is_scaled = word.field(24, 1) != 0;
    const uint32_t mode = is_scaled ? 0 : word.field(10, 2);
    // An index register, or else an atomic operation.
    if (!is_scaled && word.field(21, 1) != 0) return mode == 2 && loads && lose(word.target());
    if (mode == 2) return false;  // From user memory, which may fault.
    const int64_t offset = is_scaled ? word.field(10, 12) * size : word.signed_field(12, 9);
    if (!loads && !writes_frame(word.base(), (mode == 1 ? 0 : offset) + size)) return false;
    if (mode != 0) add(word.base(), word.base(), offset);
    return !loads || lose(word.target());
  }

  // For a store that ends `end` bytes after the address in `base`.
  bool writes_frame(uint32_t base, int64_t end) {
    const std::optional<Value>& address = values_[base];
    has_frame_ = true;
    return address && address->origin == kSp && address->addend + end <= 0;
  }

  std::array<std::optional<Value>, kSp + 1> values_;
  bool has_frame_ = false;
};

// Whether something other than a call might lead to `offset`.
bool may_come_back(std::string_view code, uint32_t offset) {
  size_t at = 0;
  for (; const auto instruction = decode(InstructionSet::Arm64, code, at); at += 4) {
    // Someone's kprobe may hide a branch.
    if (instruction->is_computed_jump || word_at(code, at) == kKprobeTrap) return true;
    if (!instruction->branch) continue;
    const int64_t target = static_cast<int64_t>(at) + *instruction->branch;
    if (target > 0 && target <= offset) return true;
  }
  return false;
}

}  // namespace

std::optional<LateEntry> find_late_entry(std::string_view code) {
  Follower follower;
  bool has_ftrace_call = false;
  for (uint32_t at = 0; at + 4 <= code.size(); at += 4) {
    const Word word{word_at(code, at)};
    const Word next{word_at(code, at + 4)};
    if (at <= 4 && word.bits == kSaveLinkForFtrace && (next.bits == kNop || next.is_call())) {
      follower.pass_ftrace_call();
      has_ftrace_call = true;
      at += 4;
    } else if (word.is_simulated() || (word.is_call() && has_ftrace_call)) {
      // Code with no frame may be assembler, which others jump into.
      if (!follower.has_frame() || may_come_back(code, at)) break;
      return follower.stop_at(at);
    } else if (!follower.step(word)) {
      break;  // As at a NOP, which a static key may turn into a branch.
    }
  }
  return std::nullopt;
}

}  // namespace boardtap::arch
