// Finds the caller of an interrupted function by following its code. Compilers keep the stack in
// step on every path, so any path will do, and one that meets something unknown is given up.
#include <algorithm>
#include <bit>
#include <vector>

#include "agent/unwind/code.h"

namespace boardtap::agent::unwinding {
namespace {

using wire::UnwindRule;
using Kind = UnwindRule::Kind;

constexpr int kMaxSteps = 4096;
constexpr size_t kMaxBranches = 128;

// By their 32-bit numbers. AArch64's x29 and x30 go by r11's and lr's.
constexpr uint32_t kThumbFp = 7;
constexpr uint32_t kFp = 11;
constexpr uint32_t kSp = 13;
constexpr uint32_t kLr = 14;
constexpr uint32_t kPc = 15;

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

enum class Flow : uint8_t { Next, Jumps, Calls, Returns, Unknown };

int32_t signed_bits(uint32_t value, int bits) {
  return static_cast<int32_t>(value << (32 - bits)) >> (32 - bits);
}

bool bit(uint32_t word, int number) { return (word >> number & 1) != 0; }

class Path {
 public:
  Path(Word address, InstructionSet set) : pc_(address), set_(set) {}

  Word pc() const { return pc_; }
  Word last() const { return last_; }
  Value sp() const { return sp_; }

  // Moves past the next instruction, and says whether it has a condition.
  bool fetch(Code& code) {
    last_ = pc_;
    if (set_ != InstructionSet::Thumb) {
      word_ = code.word(pc_);
      pc_ += 4;
      if (set_ == InstructionSet::Arm) return word_ >> 28 < 0xe;
      return word_ >> 24 == 0x54 || (word_ >> 26 & 0x1f) == 0x0d;
    }
    word_ = code.half(pc_);
    pc_ += 2;
    if (word_ >= 0xe800) {
      word_ = word_ << 16 | code.half(pc_);
      pc_ += 2;
    }
    if (in_block_ > 0) return in_block_-- > 0;
    if (word_ >> 8 == 0xbf && (word_ & 0xf) != 0) in_block_ = 4 - std::countr_zero(word_);
    return (word_ >= 0xd000 && word_ < 0xde00) || (word_ & 0xfffff500) == 0xb100 ||
           ((word_ & 0xf800d000) == 0xf0008000 && (word_ >> 23 & 7) != 7);
  }

  Flow execute() {
    if (word_ == 0) return Flow::Unknown;
    if (sizeof(Word) == 8 && set_ == InstructionSet::Arm64) return arm64();
    if (set_ == InstructionSet::Arm) return arm();
    return word_ > 0xffff ? wide_thumb() : narrow_thumb();
  }

  // Leaves the function as `rule` says to.
  void leave(const UnwindRule& rule) {
    sp_ = value_of(rule.kind == Kind::Sp ? kSp : rule.kind == Kind::Fp ? kFp : kThumbFp) + rule.end;
    if (rule.lr != 0) load(kLr, sp_ + rule.lr);
    if (rule.fp != 0) load(kFp, sp_ + rule.fp);
    if (rule.thumb_fp != 0) load(kThumbFp, sp_ + rule.thumb_fp);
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
  Tracked* tracked(uint32_t number) {
    if (number == kLr || number == kPc) return &lr_;
    if (number == kFp) return &fp_;
    return number == kThumbFp ? &thumb_fp_ : nullptr;
  }

  Value value_of(uint32_t number) {
    if (number == kSp) return sp_;
    const Tracked* found = tracked(number);
    return found != nullptr ? found->value : Value{};
  }

  Flow assign(uint32_t number, Value value) {
    if (number == kPc) return Flow::Unknown;
    if (number == kFp || number == kThumbFp) tracked(number)->value = value;
    if (number == kLr) lr_.origin = {true};
    if (number != kSp) return Flow::Next;
    sp_ = value;
    for (Tracked* one : {&lr_, &fp_, &thumb_fp_}) {
      if (one->pushed_at.base == sp_.base && one->pushed_at.offset < sp_.offset)
        one->pushed_at = {};
    }
    return Flow::Next;
  }

  void load(uint32_t number, Value address) {
    Tracked* to = tracked(number);
    if (to == nullptr) return;
    const bool is_own = address.base != Kind::None && address == to->pushed_at;
    to->origin = is_own ? to->pushed : Origin{true, address};
    to->value = {};
  }

  void move(bool is_load, uint32_t number, Value address) {
    if (is_load) return load(number, address);
    Tracked* from = number == kPc ? nullptr : tracked(number);
    if (from == nullptr || from->pushed_at.base != Kind::None) return;
    from->pushed_at = address;
    from->pushed = from->origin;
  }

  struct Indexing {
    int32_t offset = 0;
    bool is_before = true;
    bool writes_back = false;
  };

  // A load or store at the stack pointer, of one register or of two. 0 stands for no second.
  Flow transfer(bool is_load, uint32_t first, uint32_t second, Indexing how) {
    const Value address = sp_ + (how.is_before ? how.offset : 0);
    move(is_load, first, address);
    move(is_load, second, address + (set_ == InstructionSet::Arm64 ? 8 : 4));
    if (how.writes_back) assign(kSp, sp_ + how.offset);
    if (is_load && first == kSp) sp_ = {};
    return is_load && first == kPc ? Flow::Returns : Flow::Next;
  }

  // ldm and stm, which ARM and wide Thumb encode alike.
  Flow multiple(uint32_t word) {
    const bool is_load = bit(word, 20);
    const bool leaves = is_load && bit(word, kPc);
    if (is_load && bit(word, kSp)) return Flow::Unknown;
    if ((word >> 16 & 0xf) != kSp) return leaves ? Flow::Unknown : Flow::Next;
    const int32_t size = 4 * std::popcount(word & 0xffff);
    const bool is_up = bit(word, 23);
    Value address = sp_ + (is_up ? 0 : -size) + (bit(word, 24) == is_up ? 4 : 0);
    for (uint32_t number = 0; number < 16; number++) {
      if (!bit(word, static_cast<int>(number))) continue;
      move(is_load, number, address);
      address = address + 4;
    }
    if (bit(word, 21)) assign(kSp, sp_ + (is_up ? size : -size));
    return leaves ? Flow::Returns : Flow::Next;
  }

  // So they do vpush and vpop.
  bool moves_floats() const { return (word_ & 0x0e2f0e00) == 0x0c2d0a00; }
  int32_t directed(uint32_t size) const {
    return bit(word_, 23) ? static_cast<int32_t>(size) : -static_cast<int32_t>(size);
  }

  Flow jump(int32_t distance) {
    const Word ahead = set_ == InstructionSet::Arm ? 8 : set_ == InstructionSet::Thumb ? 4 : 0;
    pc_ = last_ + ahead + static_cast<Word>(static_cast<long>(distance));
    in_block_ = 0;
    return Flow::Jumps;
  }

  Flow narrow_thumb() {
    const uint32_t w = word_;
    const auto byte = static_cast<int32_t>(w & 0xff);
    const uint32_t to = (w >> 4 & 8) | (w & 7);
    const uint32_t from = w >> 3 & 0xf;
    switch (w >> 8) {
      case 0x37:
        return assign(kThumbFp, thumb_fp_.value + byte);
      case 0x44:
        return assign(to, {});
      case 0x46:
        return to == kPc && from == kLr ? Flow::Returns : assign(to, value_of(from));
      case 0x47:
        if (bit(w, 7)) return Flow::Calls;
        if (from != kPc) return from == kLr ? Flow::Returns : Flow::Unknown;
        jump(0);  // A veneer, which goes on as ARM code.
        set_ = InstructionSet::Arm;
        return Flow::Jumps;
      case 0x97:
      case 0x9f:
        return transfer(bit(w, 11), kThumbFp, 0, {4 * byte});
      case 0xaf:
        return assign(kThumbFp, sp_ + 4 * byte);
      case 0xb0:
        return assign(kSp, sp_ + (bit(w, 7) ? -4 : 4) * (byte & 0x7f));
      case 0xb4:
      case 0xb5:
        return multiple(0xe92d0000 | (w & 0x100) << 6 | (w & 0xff));
      case 0xbc:
      case 0xbd:
        return multiple(0xe8bd0000 | (w & 0x100) << 7 | (w & 0xff));
      case 0xbe:
      case 0xde:
        return Flow::Unknown;
      default:
        break;
    }
    if ((w & 0xf500) == 0xb100)
      return jump(static_cast<int32_t>((w >> 3 & 0x40) | (w >> 2 & 0x3e)));
    if (w >= 0xd000 && w < 0xde00) return jump(2 * signed_bits(w, 8));
    return w >= 0xe000 ? jump(2 * signed_bits(w, 11)) : Flow::Next;
  }

  Flow wide_branch() {
    const uint32_t w = word_;
    if (bit(w, 14)) return Flow::Calls;
    const uint32_t sign = w >> 26 & 1;
    const uint32_t first = w >> 13 & 1;
    const uint32_t second = w >> 11 & 1;
    const uint32_t low = (w & 0x7ff) << 1;
    if (bit(w, 12)) {
      return jump(signed_bits(sign << 24 | (first ^ sign ^ 1) << 23 | (second ^ sign ^ 1) << 22 |
                                  (w >> 4 & 0x3ff000) | low,
                              25));
    }
    if ((w >> 23 & 7) == 7) return w >> 20 == 0xf7f ? Flow::Unknown : Flow::Next;
    return jump(
        signed_bits(sign << 20 | second << 19 | first << 18 | (w >> 4 & 0x3f000) | low, 21));
  }

  Flow wide_immediate(uint32_t to, uint32_t from) {
    const uint32_t w = word_;
    uint32_t number = (w >> 15 & 0x800) | (w >> 4 & 0x700) | (w & 0xff);
    if (!bit(w, 25) && number >= 0x100) {
      if (number < 0x400) return assign(to, {});
      number = std::rotr(0x80 | (number & 0x7f), static_cast<int>(number >> 7));
    }
    const uint32_t operation = w >> 21 & 0x1f;
    if (operation == 0x0d || operation == 0x15) number = -number;
    const bool adds =
        operation == 0x08 || operation == 0x10 || operation == 0x0d || operation == 0x15;
    return assign(to, adds ? value_of(from) + static_cast<int32_t>(number) : Value{});
  }

  Flow wide_thumb() {
    const uint32_t w = word_;
    const uint32_t base = w >> 16 & 0xf;
    const uint32_t first = w >> 12 & 0xf;
    const uint32_t to = w >> 8 & 0xf;
    if (w >> 27 == 0x1e) {
      if (bit(w, 15)) return wide_branch();
      return to == kPc ? Flow::Next : wide_immediate(to, base);  // That is a comparison.
    }
    if (w >> 25 == 0x75) return to == kPc ? Flow::Next : assign(to, {});
    if (moves_floats()) return assign(kSp, sp_ + directed(4 * (w & 0xff)));
    if (w >> 25 == 0x74) {
      if (!bit(w, 22)) return multiple(w);
      if ((w & 0xfff0ffe0) == 0xe8d0f000) return Flow::Unknown;  // A table of branches.
      if (base != kSp || (!bit(w, 24) && !bit(w, 21))) return Flow::Next;
      return transfer(bit(w, 20), first, to, {directed(4 * (w & 0xff)), bit(w, 24), bit(w, 21)});
    }
    if ((w & 0xff600000) != 0xf8400000) return Flow::Next;
    if (base != kSp || (!bit(w, 23) && !bit(w, 11))) {
      return bit(w, 20) && first >= kSp ? assign(first, {}) : Flow::Next;
    }
    if (bit(w, 23)) return transfer(bit(w, 20), first, 0, {static_cast<int32_t>(w & 0xfff)});
    const auto size = static_cast<int32_t>(w & 0xff);
    return transfer(bit(w, 20), first, 0, {bit(w, 9) ? size : -size, bit(w, 10), bit(w, 8)});
  }

  Flow arm() {
    const uint32_t w = word_;
    const uint32_t base = w >> 16 & 0xf;
    const uint32_t to = w >> 12 & 0xf;
    const uint32_t group = w >> 25 & 7;
    const auto indexed = [&](uint32_t size) {
      return Indexing{directed(size), bit(w, 24), !bit(w, 24) || bit(w, 21)};
    };
    if (w >> 28 == 0xf) return group == 5 ? Flow::Calls : Flow::Next;
    if (group == 5) return bit(w, 24) ? Flow::Calls : jump(4 * signed_bits(w, 24));
    if (group == 4) return multiple(w);
    if (moves_floats()) return assign(kSp, sp_ + directed(4 * (w & 0xff)));
    if (group > 5) return Flow::Next;
    if (group >= 2) {
      if ((w & 0x0ff000f0) == 0x07f000f0) return Flow::Unknown;
      if ((w & 0x0ffff000) == 0x05bcf000) return Flow::Returns;  // The PLT's tail call.
      if (group == 2 && base == kSp && !bit(w, 22)) {
        return transfer(bit(w, 20), to, 0, indexed(w & 0xfff));
      }
      const bool is_load = bit(w, 20) && (group == 2 || !bit(w, 4));
      return is_load ? assign(to, {}) : Flow::Next;
    }
    if ((w & 0x0fffffd0) == 0x012fff10) {
      return bit(w, 5) ? Flow::Calls : (w & 0xf) == kLr ? Flow::Returns : Flow::Unknown;
    }
    if ((w & 0x0e5f00d0) == 0x004d00d0) {
      return transfer(!bit(w, 5), to, to + 1, indexed((w >> 4 & 0xf0) | (w & 0xf)));
    }
    const uint32_t operation = w >> 21 & 0xf;
    if ((w & 0x0e000090) == 0x90 || operation >> 2 == 2) return Flow::Next;
    if ((w & 0x0fff0ff0) == 0x01a00000) {
      return to == kPc && (w & 0xf) == kLr ? Flow::Returns : assign(to, value_of(w & 0xf));
    }
    if (group == 0 || (operation != 2 && operation != 4)) return assign(to, {});
    const uint32_t number = std::rotr(w & 0xff, static_cast<int>(w >> 7 & 0x1e));
    return assign(to, value_of(base) + static_cast<int32_t>(operation == 4 ? number : -number));
  }

  Flow arm64() {
    const uint32_t w = word_;
    const auto named = [](uint32_t number, bool may_be_sp) -> uint32_t {
      number &= 31;
      return number == 29 ? kFp : number == 30 ? kLr : number == 31 && may_be_sp ? kSp : 0;
    };
    if (w >> 26 == 0x25 || (w & 0xfeff0000) == 0xd63f0000) return Flow::Calls;
    if (w >> 26 == 0x05) return jump(4 * signed_bits(w, 26));
    if (w >> 24 == 0x54 || (w >> 25 & 0x3f) == 0x1a) return jump(4 * signed_bits(w >> 5, 19));
    if ((w >> 25 & 0x3f) == 0x1b) return jump(4 * signed_bits(w >> 5, 14));
    // Only the PLT and the linker's veneers branch through x17.
    if (w == 0xd65f03c0 || (w & ~0x400U) == 0xd65f0bff || w == 0xd61f0220) return Flow::Returns;
    if (w >> 25 == 0x6b || w >> 21 == 0x6a1) return Flow::Unknown;
    const uint32_t base = named(w >> 5, true);
    if ((w & 0xbf800000) == 0x91000000) {
      const auto number = static_cast<int32_t>((w >> 10 & 0xfff) << (bit(w, 22) ? 12 : 0));
      return assign(named(w, true), value_of(base) + (bit(w, 30) ? -number : number));
    }
    // The other instructions that can set the stack pointer.
    const bool is_extended = (w & 0x3fe00000) == 0x0b200000;
    const bool is_logical = (w & 0x1f800000) == 0x12000000 && (w >> 29 & 3) != 3;
    if (is_extended || is_logical) return assign(named(w, true), {});
    if (base != kSp) return Flow::Next;
    const bool is_float = bit(w, 26);
    const uint32_t first = is_float ? 0 : named(w, false);
    if ((w >> 27 & 7) == 5 && !bit(w, 25)) {
      const int32_t scale = is_float ? 4 << (w >> 30) : bit(w, 31) ? 8 : 4;
      return transfer(bit(w, 22), first, is_float ? 0 : named(w >> 10, false),
                      {scale * signed_bits(w >> 15, 7), (w >> 23 & 3) != 1, bit(w, 23)});
    }
    if (w >> 23 == 0x1f2) {
      return transfer(bit(w, 22), first, 0, {static_cast<int32_t>(8 * (w >> 10 & 0xfff))});
    }
    if ((w & 0x3b200400) != 0x38000400) return Flow::Next;
    return transfer(bit(w, 22), first, 0, {signed_bits(w >> 12, 9), bit(w, 11), true});
  }

  Word pc_;
  Word last_ = 0;
  uint32_t word_ = 0;
  InstructionSet set_;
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
      const Flow flow = other.execute();
      if (flow == Flow::Next) {
        skipped_a_move |= other.sp() != path.sp();
      } else if (!skipped_a_move && goes_on(other, flow)) {
        paths_.push_back(other);
      }
    }
    met_unknown_ = true;
  }

  bool goes_on(Path& path, Flow flow) {
    if (flow == Flow::Next) return true;
    if (flow == Flow::Returns) found_ = path.rule();
    if (flow == Flow::Calls) leave_by_table(path);
    if (flow != Flow::Jumps || branches_.size() == kMaxBranches) {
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
    const UnwindRule rule = exception_rule(code_, path.last());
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

UnwindRule rule_by_reading_ahead(Code& code, Word address, InstructionSet set) {
  return Search(code, Path(address, set)).run();
}

UnwindRule rule_of_epilogue(Code& code, Word address, InstructionSet set) {
  constexpr int kMaxLength = 6;
  Path path(address, set);
  for (int steps = 0; steps < kMaxLength && !path.fetch(code); steps++) {
    const Flow flow = path.execute();
    if (flow == Flow::Returns && path.rule().lr != 0) return path.rule();
    if (flow != Flow::Next) break;
  }
  return {};
}

}  // namespace boardtap::agent::unwinding
