// The loop that unwinds every stack, the kernel's or a program's.
//
// Every sample passes through it, so it is a template that is inlined into each of its two users.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "arch/unwind.h"
#include "wire/stored/samples.h"

namespace boardtap::agent::unwind {

template <class Word>
struct Registers {
  Word pc = 0;
  Word sp = 0;
  Word lr = 0;
  Word fp = 0;        // x29 or r11
  Word thumb_fp = 0;  // r7
};

// The copy of a stack, which was at `start`.
template <class Word>
class Memory {
 public:
  Memory(std::string_view bytes, Word start, uint32_t word_size)
      : bytes_(bytes.data()),
        start_(start),
        is_narrow_(word_size < sizeof(Word)),
        starts_(bytes.size() < word_size ? 0 : bytes.size() - word_size + 1) {}

  [[gnu::always_inline]] Word at(Word address) {
    if (has(address - start_)) [[likely]]
      return word(address - start_);
    has_missed_ = true;
    return 0;
  }
  [[gnu::always_inline]] bool holds(Word address, Word value) const {
    return has(address - start_) && word(address - start_) == value;
  }
  bool has_missed() const { return has_missed_; }

 private:
  bool has(Word offset) const { return offset < starts_ && offset % 4 == 0; }
  Word word(Word offset) const {
    const auto* words = reinterpret_cast<const uint32_t*>(bytes_ + offset);
    if (sizeof(Word) == sizeof(uint32_t) || is_narrow_) return words[0];
    return static_cast<Word>(words[0] | uint64_t{words[1]} << 32);
  }

  const char* bytes_;
  Word start_;
  bool is_narrow_;
  size_t starts_;  // A whole word starts at each offset below this.
  bool has_missed_ = false;
};

// Turns `at` into the registers of the frame's caller, but for the pc. False if the rule cannot be
// right.
template <bool kHasCalled, class Word>
[[gnu::always_inline]] inline bool leave(const arch::UnwindRule& rule, Memory<Word>& memory,
                                         Registers<Word>& at) {
  using Kind = arch::UnwindRule::Kind;
  const Word base = rule.kind == Kind::Sp ? at.sp : rule.kind == Kind::Fp ? at.fp : at.thumb_fp;
  const Word end = base + rule.end;
  // A function that has made a call has a frame, and has lost its link register.
  if (kHasCalled ? end <= at.sp || rule.lr == 0 : end < at.sp) return false;
  // An epilogue may have popped a register already, before its rule says so.
  const auto is_saved = [&](int32_t place) {
    return place != 0 && (kHasCalled || end + place >= at.sp);
  };
  if (is_saved(rule.lr)) at.lr = memory.at(end + rule.lr);
  if (is_saved(rule.fp)) at.fp = memory.at(end + rule.fp);
  if (is_saved(rule.thumb_fp)) at.thumb_fp = memory.at(end + rule.thumb_fp);
  at.sp = end;
  return true;
}

// Goes from frame to frame, and says why if it stops short of the outermost. `stack` has:
//
//   is_full()                    whether it wants no more frames
//   find_rule(at, is_return)     gives the next frame's rule, or null until that is known
//   add(is_return)               lists that frame, if the rule is one to follow
//   add_special(kind, is_return) or else if it is not
//   without_signature(address)   undoes pointer authentication
//   knows_callers(at, memory)    after the innermost frame: true ends the walk
//   passed(rule, at)             after each other frame
//   pass_signal(at, memory)      finds the registers that a signal interrupted
template <class Stack, class Word>
[[gnu::always_inline]] inline std::optional<wire::Cut> walk(Stack& stack, Memory<Word> memory,
                                                            Registers<Word> at) {
  using Kind = arch::UnwindRule::Kind;
  for (bool is_return = false; !stack.is_full();) {
    const arch::UnwindRule* rule = stack.find_rule(at, is_return);
    if (rule == nullptr || !rule->has_frame()) [[unlikely]] {
      const Kind kind = rule != nullptr ? rule->kind : Kind::None;
      stack.add_special(kind, is_return);
      if (kind == Kind::Outermost) return std::nullopt;
      if (kind != Kind::Signal) return rule != nullptr ? wire::Cut::NoRule : wire::Cut::TableLate;
      stack.pass_signal(at, memory);
      is_return = false;
    } else if (is_return) {
      stack.add(true);
      if (!leave<true>(*rule, memory, at)) return wire::Cut::NoRule;
      at.pc = stack.without_signature(at.lr);
      stack.passed(*rule, at);
    } else {
      stack.add(false);
      if (!leave<false>(*rule, memory, at)) return wire::Cut::NoRule;
      at.pc = stack.without_signature(at.lr);
      if (stack.knows_callers(at, memory)) return std::nullopt;
      is_return = true;
    }
    if (memory.has_missed()) break;
  }
  return wire::Cut::TooDeep;
}

}  // namespace boardtap::agent::unwind
