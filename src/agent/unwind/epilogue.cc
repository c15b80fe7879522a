// Finds the caller of an interrupted function by following its code. Compilers keep the stack in
// step on every path, so any path will do, and one that meets something unknown is given up.
#include <algorithm>
#include <optional>
#include <vector>

#include "agent/unwind/code.h"

namespace boardtap::agent::unwind {
namespace {

using arch::Flow;
using arch::Instruction;
using arch::Op;
using Kind = UnwindRule::Kind;

constexpr int kMaxSteps = 4096;
constexpr size_t kMaxBranches = 128;

// A register as it was at the start, plus a constant. Kind::None if it is not known.
struct Value {
  Kind base = Kind::None;
  int32_t offset = 0;

  Value operator+(int32_t more) const {
    return {base, static_cast<int32_t>(static_cast<uint32_t>(offset) + more)};
  }
  bool operator==(const Value&) const = default;
};

// What a register that the caller needs would hold: its value at the start, or a word of the stack.
struct Origin {
  bool is_loaded = false;
  Value address;
};

struct Tracked {
  Value value;
  Origin origin;
  Value pushed_at;  // Where the path itself has saved it, and what it saved.
  Origin pushed;
};

enum class Step : uint8_t { Next, Jumps, Calls, Returns, Unknown };

class Path {
 public:
  Path(Word address, const InstructionSet& set) : pc_(address), set_(&set) {}

  Word last() const { return last_; }
  Value sp() const { return sp_; }

  // Moves past the next instruction, and says whether it has a condition.
  bool fetch(Code& code) {
    last_ = pc_;
    it_ = code.instruction(pc_, *set_);
    pc_ += it_.size;
    if (in_block_ > 0) return in_block_-- > 0;
    if (it_.op == Op::IfThen) in_block_ = it_.immediate;
    return it_.is_conditional;
  }

  Step execute() {
    if (it_.bits == 0 || it_.op == Op::Exception) return Step::Unknown;
    if (it_.is_call()) return Step::Calls;
    if (it_.is_plt_jump) return Step::Returns;  // A tail call.
    if (it_.flow == Flow::Jump) {
      pc_ = it_.target(last_);
      in_block_ = 0;
      if (it_.switches_set) set_ = set_->other;
      return Step::Jumps;
    }
    if (it_.flow == Flow::Return && !it_.uses_memory()) {
      return it_.rm == numbers().lr ? Step::Returns : Step::Unknown;
    }
    if (it_.flow != Flow::Next && it_.flow != Flow::Return) return Step::Unknown;
    if (it_.uses_memory()) return transfer();
    assign(it_.rd, it_.op == Op::Move           ? value_of(it_.rm)
                   : it_.op == Op::AddImmediate ? value_of(it_.rn) + it_.immediate
                                                : Value{});
    assign(it_.rd2, {});
    return Step::Next;
  }

  // Leaves the function as `rule` says to.
  void leave(const UnwindRule& rule) {
    sp_ = (rule.kind == Kind::Sp   ? sp_
           : rule.kind == Kind::Fp ? fp_.value
                                   : thumb_fp_.value) +
          rule.end;
    if (rule.lr != 0) load(lr_, sp_ + rule.lr);
    if (rule.fp != 0) load(fp_, sp_ + rule.fp);
    if (rule.thumb_fp != 0) load(thumb_fp_, sp_ + rule.thumb_fp);
  }

  // Once it has left the function.
  UnwindRule rule() const {
    bool is_sound = sp_.base != Kind::None;
    const auto place = [&](const Tracked& tracked) {
      const Origin& origin = tracked.origin;
      if (!origin.is_loaded) return 0;
      is_sound &= origin.address.base == sp_.base && origin.address.offset < sp_.offset;
      return (origin.address + -sp_.offset).offset;
    };
    const UnwindRule rule{sp_.base, sp_.offset, place(lr_), place(fp_), place(thumb_fp_)};
    return is_sound && (rule.kind != Kind::Sp || rule.end >= 0) ? rule : UnwindRule{};
  }

 private:
  const arch::RegisterNumbers& numbers() const { return set_->cpu.registers; }

  // What is loaded into the pc is the return address, as if it went through the link register.
  Tracked* tracked(uint32_t number) {
    if (number == numbers().lr || number == numbers().pc) return &lr_;
    if (number == numbers().fp) return &fp_;
    return number == numbers().thumb_fp && number != arch::kNoRegister ? &thumb_fp_ : nullptr;
  }

  Value value_of(uint32_t number) {
    if (number == numbers().sp) return sp_;
    const Tracked* found = tracked(number);
    return found != nullptr ? found->value : Value{};
  }

  void assign(uint32_t number, Value value) {
    if (Tracked* to = tracked(number); to == &lr_) {
      lr_.origin = {true};
    } else if (to != nullptr) {
      to->value = value;
    }
    if (number != numbers().sp) return;
    sp_ = value;
    for (Tracked* one : {&lr_, &fp_, &thumb_fp_}) {
      if (one->pushed_at.base == sp_.base && one->pushed_at.offset < sp_.offset)
        one->pushed_at = {};
    }
  }

  static void load(Tracked& to, Value address) {
    const bool is_own = address.base != Kind::None && address == to.pushed_at;
    to.origin = is_own ? to.pushed : Origin{true, address};
    to.value = {};
  }

  // Only whole registers are followed, and only to and from a known place on the stack.
  Step transfer() {
    const bool is_followed = it_.op <= Op::StoreMultiple && it_.rn == numbers().sp &&
                             it_.rm == arch::kNoRegister && it_.width == set_->cpu.word_size;
    if ((it_.flow == Flow::Return && !is_followed) || it_.has_in_list(numbers().sp)) {
      if (!it_.is_store()) return Step::Unknown;
    }
    Value address = sp_ + it_.immediate;
    const Value moved = it_.rm == arch::kNoRegister ? value_of(it_.rn) + it_.step : Value{};
    const auto move = [&](uint32_t number) {
      Tracked* one = is_followed ? tracked(number) : nullptr;
      if (!it_.is_store()) {
        one != nullptr ? load(*one, address) : assign(number, {});
      } else if (one != nullptr && number != numbers().pc && one->pushed_at.base == Kind::None) {
        one->pushed_at = address;
        one->pushed = one->origin;
      }
      address = address + it_.width;
    };
    for (uint32_t number = 0; it_.registers >> number != 0; number++) {
      if (it_.has_in_list(number)) move(number);
    }
    move(it_.rd);
    move(it_.rd2);
    if (it_.writes_back && (it_.is_store() || it_.rd != it_.rn)) assign(it_.rn, moved);
    return it_.flow == Flow::Return ? Step::Returns : Step::Next;
  }

  Word pc_;
  Word last_ = 0;
  Instruction it_;
  const InstructionSet* set_;
  int in_block_ = 0;  // How many more instructions an IT governs.
  Value sp_{Kind::Sp};
  Tracked lr_;
  Tracked fp_{{Kind::Fp}};
  Tracked thumb_fp_{{Kind::ThumbFp}};
};

class Search {
 public:
  Search(Code& code, const Path& start) : code_(code), paths_{start} {}

  UnwindRule run() {
    while (!paths_.empty() && found_.kind == Kind::None) {
      Path path = paths_.back();
      paths_.pop_back();
      follow(path);
    }
    // An endless loop is past its function's prologue.
    if (found_.kind == Kind::None && loop_ && !met_unknown_) leave_by_table(*loop_);
    return found_;
  }

 private:
  void follow(Path& path) {
    // After `addeq sp, #8` is passed over, so must `popeq {pc}` be.
    bool skipped_a_move = false;
    while (found_.kind == Kind::None && ++steps_ < kMaxSteps) {
      if (!path.fetch(code_)) {
        skipped_a_move = false;
        if (!goes_on(path, path.execute())) return;
        continue;
      }
      Path other = path;
      const Step step = other.execute();
      if (step == Step::Next) {
        skipped_a_move |= other.sp() != path.sp();
      } else if (!skipped_a_move && goes_on(other, step)) {
        paths_.push_back(other);
      }
    }
    met_unknown_ = true;
  }

  bool goes_on(Path& path, Step step) {
    if (step == Step::Next) return true;
    if (step == Step::Returns) found_ = path.rule();
    if (step == Step::Calls) leave_by_table(path);
    if (step != Step::Jumps || branches_.size() == kMaxBranches) {
      met_unknown_ = true;
      return false;
    }
    if (std::ranges::find(branches_, path.last()) != branches_.end()) {
      loop_ = path;
      return false;
    }
    branches_.push_back(path.last());
    return true;
  }

  void leave_by_table(Path& path) {
    const UnwindRule rule = code_.traits().exception_rule(code_, path.last());
    if (!rule.has_frame()) return;
    path.leave(rule);
    found_ = path.rule();
  }

  Code& code_;
  std::vector<Path> paths_;
  std::vector<Word> branches_;  // Those that have been taken.
  std::optional<Path> loop_;
  UnwindRule found_;
  int steps_ = 0;
  bool met_unknown_ = false;
};

}  // namespace

UnwindRule rule_from_epilogue(Code& code, Word address, const InstructionSet& set) {
  return Search(code, Path(address, set)).run();
}

UnwindRule rule_from_short_epilogue(Code& code, Word address, const InstructionSet& set) {
  constexpr int kMaxLength = 6;
  Path path(address, set);
  for (int steps = 0; steps < kMaxLength && !path.fetch(code); steps++) {
    const Step step = path.execute();
    if (step == Step::Returns && path.rule().lr != 0) return path.rule();
    if (step != Step::Next) break;
  }
  return {};
}

}  // namespace boardtap::agent::unwind
