#include "agent/unwind/unwinder.h"

#include <algorithm>
#include <bit>

#include "agent/process/patched_process.h"
#include "agent/unwind/code.h"

namespace boardtap::agent::unwind {
namespace {

using wire::Cut;
using Kind = UnwindRule::Kind;

constexpr size_t kMaxFrames = 512;
constexpr int kKnownBits = 12;
constexpr size_t kMaxPages = 512;
constexpr Word kMaxEntryCodeLength = 0x60;

// The registers that a sample has, in this order. A compat program's sp, lr and pc are where a
// native program's would be.
constexpr arch::RegisterNumbers kNative = arch::kNative.registers;
constexpr arch::RegisterNumbers kCompat = arch::kNativeCompat.registers;
constexpr uint64_t kSampled = [] {
  uint64_t set = 0;
  for (const uint32_t number :
       {kNative.fp, kNative.sp, kNative.lr, kNative.pc, kCompat.fp, kCompat.thumb_fp}) {
    if (number != arch::kNoRegister) set |= uint64_t{1} << number;
  }
  return set;
}();
consteval int sampled_at(uint32_t number) {
  return number == arch::kNoRegister ? 0 : std::popcount(kSampled & ((uint64_t{1} << number) - 1));
}

// Older linkers give every library an entry point, where some ordinary function starts.
bool is_entry_code(const process::File& file, Code& code, Word address, const InstructionSet& set) {
  const std::string_view name = std::string_view(file.path).substr(file.path.rfind('/') + 1);
  const bool is_library = name.find(".so") != std::string_view::npos && !name.starts_with("ld");
  const auto entry = static_cast<Word>(file.elf->entry()) & ~Word{1};
  return !is_library && entry != 0 && address - entry < kMaxEntryCodeLength &&
         !saves_link(code, entry, address, set);
}

}  // namespace

void UserStack::ask_for(perf_event_attr& attr, uint32_t size) {
  attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attr.sample_regs_user = kSampled;
  attr.sample_stack_user = size;
}

UserStack UserStack::take(linux::PerfFields& sample) {
  const auto next = [&] { return static_cast<Word>(sample.next()); };
  const Word abi = next();
  if (abi == PERF_SAMPLE_REGS_ABI_NONE) {
    sample.next();  // The size of no stack.
    return {};
  }
  const bool is_narrow = abi == PERF_SAMPLE_REGS_ABI_32;
  const Word mask = is_narrow ? UINT32_MAX : ~Word{0};
  Word values[std::popcount(kSampled)];
#pragma GCC unroll 8
  for (Word& value : values) value = next();
  const Registers<Word> registers{
      values[sampled_at(kNative.pc)], values[sampled_at(kNative.sp)] & mask,
      values[sampled_at(kNative.lr)] & mask,
      is_narrow ? values[sampled_at(kCompat.fp)] & mask : values[sampled_at(kNative.fp)],
      values[sampled_at(kCompat.thumb_fp)] & mask};
  const std::string_view room = sample.bytes(next());
  return {is_narrow ? 4U : 8U,
          registers,
          registers.sp,
          {room.data(), std::min<size_t>(room.size(), next())}};
}

[[gnu::always_inline]] inline const UnwindRule* Unwinder::rule_at(const process::File& file,
                                                                  Word address, bool is_return) {
  const uint32_t key = 2 * file.number + (is_return ? 2 : 1);
  const uint32_t hash = (static_cast<uint32_t>(address) + (key << 20)) * 2654435761U;
  Known& known = known_[hash >> (32 - kKnownBits)];
  if (known.key != key || known.address != address) [[unlikely]] {
    const std::optional<UnwindRule> rule = work_out(file, address, is_return);
    if (!rule) return nullptr;
    known = {key, address, *rule};
  }
  return &known.rule;
}

// A program's stack, for walk().
struct Unwinder::Stack {
  Unwinder& unwinder;
  uint32_t pid;
  uint32_t word_size;
  process::Space& space;
  std::vector<UserFrame>& frames;
  RecentCallers* recent;
  process::Region* region = nullptr;  // Of the latest frame.
  Word address = 0;

  [[gnu::always_inline]] bool is_full() const { return frames.size() >= kMaxFrames; }

  [[gnu::always_inline]] bool find_region(Word pc) {
    address = arch::code_address(pc);
    if (region == nullptr || address - region->start >= region->size) {
      region = unwinder.tracker_.find(pid, space, address);
    }
    return region != nullptr;
  }

  [[gnu::always_inline]] const UnwindRule* find_rule(Registers<Word>& at, bool is_return) {
    static constexpr UnwindRule kNoRule;
    if (!find_region(at.pc)) return &kNoRule;
    if (!region->file->elf) [[unlikely]] {
      // A return probe may have put a thunk in the caller's place.
      if (is_return) at.pc = static_cast<Word>(process::real_return_address(pid, at.pc));
      if (!find_region(at.pc)) return &kNoRule;
    }
    return unwinder.rule_at(*region->file, at.pc - region->bias, is_return);
  }

  [[gnu::always_inline]] void add(bool is_return) {
    frames.push_back({region, address, is_return});
  }

  [[gnu::always_inline]] void add_special(Kind kind, bool is_return) {
    if (kind == Kind::NotAReturn || (region == nullptr && is_return)) return;
    add(is_return && kind != Kind::Signal);
  }

  // Pointer authentication signs the bits above a process's highest address, which is on its stack.
  static Word without_signature(Word signed_address) {
    if constexpr (sizeof(Word) == sizeof(uint32_t)) return signed_address;
    return signed_address & (std::bit_ceil(reinterpret_cast<Word>(&signed_address)) - 1);
  }

  [[gnu::always_inline]] bool knows_callers(const Registers<Word>& at,
                                            const Memory<Word>& memory) const {
    const auto holds = [&](Word place, Word value) { return memory.holds(place, value); };
    return recent != nullptr && !memory.has_missed() && recent->find(space, at.pc, at.sp, holds);
  }

  [[gnu::always_inline]] void passed(const UnwindRule& rule, const Registers<Word>& at) const {
    if (recent == nullptr) return;
    rule.kind == Kind::Sp ? recent->passed(at.sp + rule.lr, at.lr) : recent->give_up();
  }

  [[gnu::always_inline]] void pass_signal(Registers<Word>& at, Memory<Word>& memory) {
    if (recent != nullptr) std::exchange(recent, nullptr)->give_up();
    const arch::UnwindTraits& traits = traits_of_program(word_size);
    const arch::RegisterNumbers& numbers = traits.cpu.registers;
    const Word context = at.sp + traits.signal_registers(static_cast<uint32_t>(memory.at(at.sp)));
    // A lambda that is not inlined would keep `memory` out of registers in the whole loop.
    const auto saved = [&](Word number) __attribute__((always_inline)) {
      return number == arch::kNoRegister ? 0 : memory.at(context + word_size * number);
    };
    at = {saved(numbers.pc), saved(numbers.sp), saved(numbers.lr), saved(numbers.fp),
          saved(numbers.thumb_fp)};
  }
};

std::optional<Cut> Unwinder::unwind(const UserStack& stack, uint32_t pid, process::Space& space,
                                    std::vector<UserFrame>& frames, RecentCallers* recent) {
  frames.clear();
  if (known_.empty()) known_.resize(size_t{1} << kKnownBits);
  Stack walked{*this, pid, stack.word_size, space, frames, recent};
  return walk(walked, Memory<Word>(stack.bytes, stack.start, stack.word_size), stack.registers);
}

std::optional<UnwindRule> Unwinder::work_out(const process::File& file, Word address,
                                             bool is_return) {
  if (!file.elf) {
    // Where there are programs of two kinds, only the compat ones have such pages.
    return arch::unwind_traits(arch::kNativeCompat.cpu)
        ->rule_in_kernel_page(file.path, arch::code_address(address), is_return);
  }
  Code code(*file.elf);
  const arch::UnwindTraits& traits = code.traits();
  const InstructionSet& set =
      traits.instruction_set_at(code, is_return ? address : arch::code_address(address), is_return);
  address = arch::code_address(address);
  const int32_t call = system_call_at(code, address, set);
  if (call == traits.sigreturn || call == traits.rt_sigreturn) return UnwindRule{Kind::Signal};
  if (is_return && !follows_call(code, address, set)) return UnwindRule{Kind::NotAReturn};
  if (is_return && call == traits.exit) return UnwindRule{Kind::Outermost};

  const Word inside = address - (is_return ? 1 : 0);
  std::optional<UnwindRule> rule = from_host(file, inside);
  if (!rule || rule->kind != Kind::None) return rule;
  rule = is_return ? traits.exception_rule(code, inside) : rule_from_epilogue(code, address, set);
  if (rule->kind == Kind::None && is_entry_code(file, code, inside, set))
    rule->kind = Kind::Outermost;
  if (rule->kind == Kind::None && is_return) rule = rule_from_short_epilogue(code, address, set);
  return rule;
}

std::optional<UnwindRule> Unwinder::from_host(const process::File& file, Word address) {
  if (!file.path.starts_with('/')) return UnwindRule{};
  const Word number = address >> wire::kUnwindPageBits;
  const auto page = std::ranges::find_if(pages_, [&](const Page& one) {
    return one.file == file.number && (one.number == number || one.is_file_bare);
  });
  if (page == pages_.end()) {
    if (pages_.size() >= kMaxPages && !pages_.front().question) pages_.erase(pages_.begin());
    const std::string& build = is_for_profile_ ? file.quick_fingerprint() : file.fingerprint();
    const wire::AskUnwindTable wanted{file.path, build, number, file.elf->size()};
    pages_.push_back({file.number, number, host_.ask_for_table(wanted)});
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
    std::optional<wire::UnwindPage> answer =
        page.question ? host_.take_table(*page.question) : std::nullopt;
    if (!answer) continue;
    has_any = true;
    page.question.reset();
    page.is_file_bare = !answer->table;
    if (answer->table) page.table = std::move(*answer->table);
    uint16_t offset = 0;
    for (wire::UnwindTable::Row& row : page.table.rows) row.step = offset += row.step;
  }
  return has_any;
}

}  // namespace boardtap::agent::unwind
