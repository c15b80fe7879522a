#include "agent/unwind/unwinder.h"

#include <algorithm>
#include <bit>

#include "agent/patch/thunks.h"
#include "agent/unwind/code.h"
#include "wire/codec.h"

namespace boardtap::agent::unwinding {
namespace {

using wire::Cut;
using wire::UnwindRule;
using Kind = UnwindRule::Kind;

constexpr size_t kMostFrames = 512;
constexpr int kKnownBits = 12;
constexpr size_t kMostPages = 512;
constexpr Word kLongestEntryCode = 0x60;

// perf's numbers. arm64 gives a 32-bit program's sp, lr and pc where its own would be.
constexpr uint64_t kArmRegisters = 1 << 7 | 1 << 11 | 7 << 13;
constexpr uint64_t kArm64Registers = 1 << 7 | 1 << 11 | uint64_t{0xf} << 29;

// In "[vectors]", only this helper uses the stack.
constexpr Word kCompareExchange64 = 0xf60;
constexpr Word kMemoryBarrier = 0xfa0;

class Memory {
 public:
  explicit Memory(const UserStack& stack) : stack_(stack) {}

  Word at(Word address) {
    const Word offset = address - stack_.start;
    const size_t size = stack_.bytes.size();
    if (offset >= size || size - offset < stack_.word_size || offset % 4 != 0) {
      has_missed_ = true;
      return 0;
    }
    const auto* words = reinterpret_cast<const uint32_t*>(stack_.bytes.data() + offset);
    if (sizeof(Word) == 4 || stack_.word_size == 4) return words[0];
    return static_cast<Word>(words[0] | uint64_t{words[1]} << 32);
  }
  bool has_missed() const { return has_missed_; }

 private:
  const UserStack& stack_;
  bool has_missed_ = false;
};

// From the kernel's struct rt_sigframe, or on 32-bit ARM its older one, which has a mark.
Registers interrupted_by_signal(Memory& memory, Word sp, uint32_t word_size) {
  constexpr Word kOlderMark = 0x5ac3c35a;
  if (word_size == 8) {
    const auto x = [&](Word number) { return memory.at(sp + 312 + 8 * number); };
    return {x(32), x(31), x(30), x(29)};
  }
  const Word context = sp + (memory.at(sp) == kOlderMark ? 32 : 160);
  const auto r = [&](Word number) { return memory.at(context + 4 * number); };
  return {r(15), r(13), r(14), r(11), r(7)};
}

// Pointer authentication signs the bits above a process's highest address, which is on its stack.
Word unsigned_address(Word address) {
  if constexpr (sizeof(Word) == 4) return address;
  return address & (std::bit_ceil(reinterpret_cast<Word>(&address)) - 1);
}

// Older linkers give every library an entry point, where some ordinary function starts.
bool is_entry_code(const process::File& file, Code& code, Word address, InstructionSet set) {
  const std::string_view name = std::string_view(file.path).substr(file.path.rfind('/') + 1);
  const bool is_library = name.find(".so") != std::string_view::npos && !name.starts_with("ld");
  const auto entry = static_cast<Word>(file.elf->entry()) & ~Word{1};
  return !is_library && entry != 0 && address - entry < kLongestEntryCode &&
         !saves_link(code, entry, address, set);
}

}  // namespace

void UserStack::ask_for(perf_event_attr& attr, uint32_t size) {
  attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr.sample_regs_user = sizeof(Word) == 4 ? kArmRegisters : kArm64Registers;
  attr.sample_stack_user = size;
}

UserStack UserStack::take(process::Fields& sample) {
  const auto next = [&] { return static_cast<Word>(sample.next()); };
  UserStack stack;
  const Word abi = next();
  if (abi == PERF_SAMPLE_REGS_ABI_NONE) {
    sample.next();  // The size of no stack.
    return stack;
  }
  stack.word_size = abi == PERF_SAMPLE_REGS_ABI_32 ? 4 : 8;
  Registers& registers = stack.registers;
  registers.thumb_fp = next();
  registers.fp = next();
  if constexpr (sizeof(Word) == 4) {
    registers.sp = next();
    registers.lr = next();
  } else {
    if (const Word x29 = next(); stack.word_size == 8) registers.fp = x29;
    registers.lr = next();
    registers.sp = next();
  }
  registers.pc = next();
  if (sizeof(Word) == 8 && stack.word_size == 4) {
    for (Word* word : {&registers.sp, &registers.lr, &registers.fp, &registers.thumb_fp}) {
      *word &= UINT32_MAX;
    }
  }
  stack.start = registers.sp;
  const std::string_view room = sample.bytes(next());
  stack.bytes = {room.data(), std::min<size_t>(room.size(), next())};
  return stack;
}

std::optional<Cut> Unwinder::unwind(const UserStack& stack, uint32_t pid, process::Space& space,
                                    std::vector<UserFrame>& frames) {
  frames.clear();
  Memory memory(stack);
  Registers at = stack.registers;
  process::Region* region = nullptr;
  bool saw_thunk = false;
  for (bool is_return = false; frames.size() < kMostFrames;) {
    const Word address = at.pc & ~Word{1};
    if (region == nullptr || address - region->start >= region->size) {
      region = tracker_.find(pid, space, address);
    }
    if (region == nullptr) {
      if (!is_return) frames.push_back({nullptr, address});
      return Cut::NoRule;
    }
    if (is_return && stack.word_size == 4 && !region->file->elf &&
        !std::exchange(saw_thunk, true)) {
      // A return probe has put a thunk in the caller's place.
      const Word real = patch::real_return_address(pid, static_cast<uint32_t>(at.pc));
      if (std::exchange(at.pc, real) != real) continue;
    }
    saw_thunk = false;
    const UnwindRule* rule = rule_at(*region->file, at.pc - region->bias, is_return);
    if (rule != nullptr && rule->kind == Kind::NotAReturn) return Cut::NoRule;
    frames.push_back(
        {region, address, is_return && (rule == nullptr || rule->kind != Kind::Signal)});
    if (rule == nullptr) return Cut::TableLate;
    if (rule->kind == Kind::Outermost) return std::nullopt;

    if (rule->kind == Kind::Signal) {
      at = interrupted_by_signal(memory, at.sp, stack.word_size);
      is_return = false;
    } else {
      const Word base = rule->kind == Kind::Sp   ? at.sp
                        : rule->kind == Kind::Fp ? at.fp
                                                 : at.thumb_fp;
      const Word end = base + rule->end;
      // A function that has made a call has a frame, and has lost its link register.
      if (!rule->has_frame() || end < at.sp || (is_return && (end == at.sp || rule->lr == 0))) {
        return Cut::NoRule;
      }
      // An epilogue may have popped a register already, before its rule says so.
      const auto restore = [&](Word& value, int32_t place) {
        if (place != 0 && (is_return || end + place >= at.sp)) value = memory.at(end + place);
      };
      restore(at.lr, rule->lr);
      restore(at.fp, rule->fp);
      restore(at.thumb_fp, rule->thumb_fp);
      at.pc = unsigned_address(at.lr);
      at.sp = end;
      is_return = true;
    }
    if (memory.has_missed()) break;
  }
  return Cut::TooDeep;
}

const UnwindRule* Unwinder::rule_at(const process::File& file, Word address, bool is_return) {
  if (known_.empty()) known_.resize(size_t{1} << kKnownBits);
  const uint32_t key = 2 * file.number + (is_return ? 2 : 1);
  const uint32_t hash = (static_cast<uint32_t>(address) + (key << 20)) * 2654435761U;
  Known& known = known_[hash >> (32 - kKnownBits)];
  if (known.key != key || known.address != address) {
    const std::optional<UnwindRule> rule = work_out(file, address, is_return);
    if (!rule) return nullptr;
    known = {key, address, *rule};
  }
  return &known.rule;
}

std::optional<UnwindRule> Unwinder::work_out(const process::File& file, Word address,
                                             bool is_return) {
  const bool has_thumb_bit = address % 2 != 0;
  address &= ~Word{1};
  if (!file.elf) {
    if (file.path == "[sigpage]") return UnwindRule{is_return ? Kind::Signal : Kind::None};
    const bool is_leaf =
        file.path == "[vectors]" && (address < kCompareExchange64 || address >= kMemoryBarrier);
    return UnwindRule{is_leaf ? Kind::Sp : Kind::None};
  }
  Code code(*file.elf);
  InstructionSet set = instruction_set_at(code, address);
  if (is_return && set != InstructionSet::Arm64) {
    set = has_thumb_bit ? InstructionSet::Thumb : InstructionSet::Arm;
  }
  if (returns_from_signal(code, address, set)) return UnwindRule{Kind::Signal};
  if (is_return && !follows_call(code, address, set)) return UnwindRule{Kind::NotAReturn};
  if (is_return && ends_thread(code, address, set)) return UnwindRule{Kind::Outermost};

  const Word inside = address - (is_return ? 1 : 0);
  std::optional<UnwindRule> rule = from_host(file, inside);
  if (!rule || rule->kind != Kind::None) return rule;
  rule = is_return ? exception_rule(code, inside) : rule_by_reading_ahead(code, address, set);
  if (rule->kind == Kind::None && is_entry_code(file, code, inside, set))
    rule->kind = Kind::Outermost;
  if (rule->kind == Kind::None && is_return) rule = rule_of_epilogue(code, address, set);
  return rule;
}

std::optional<UnwindRule> Unwinder::from_host(const process::File& file, Word address) {
  if (!file.path.starts_with('/')) return UnwindRule{};
  const Word number = address >> wire::kUnwindPageBits;
  const auto page = std::ranges::find_if(pages_, [&](const Page& one) {
    return one.file == file.number && (one.number == number || one.is_file_bare);
  });
  if (page == pages_.end()) {
    if (pages_.size() >= kMostPages && !pages_.front().question) pages_.erase(pages_.begin());
    const wire::TableWanted wanted{file.path, file.build_id, number, file.elf->size()};
    pages_.push_back({file.number, number, host_.ask_for_table(wire::encode(wanted))});
    return std::nullopt;
  }
  if (page->question) return std::nullopt;
  const auto& [rules, rows] = page->table;
  const auto next = std::ranges::upper_bound(rows, address - (number << wire::kUnwindPageBits), {},
                                             &wire::UnwindTable::Row::step);
  if (next == rows.begin() || next[-1].rule >= rules.size()) return UnwindRule{};
  const UnwindRule& rule = rules[next[-1].rule];
  return rule.kind <= Kind::Outermost ? rule : UnwindRule{};
}

bool Unwinder::take_tables() {
  bool has_any = false;
  for (Page& page : pages_) {
    const std::optional<std::string> answer =
        page.question ? host_.take_table(*page.question) : std::nullopt;
    if (!answer) continue;
    has_any = true;
    page.question.reset();
    Result<wire::UnwindTable> table = wire::decode<wire::UnwindTable>(*answer);
    page.is_file_bare = !table;
    if (table) page.table = std::move(*table);
    uint16_t offset = 0;
    for (wire::UnwindTable::Row& row : page.table.rows) row.step = offset += row.step;
  }
  return has_any;
}

}  // namespace boardtap::agent::unwinding
