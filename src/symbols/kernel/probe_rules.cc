#include "symbols/kernel/probe_rules.h"

#include <algorithm>
#include <functional>
#include <set>
#include <unordered_map>

#include "arch/push_emulation.h"
#include "symbols/elf/elf_image.h"

namespace boardtap::symbols {
namespace {

constexpr std::string_view kBlacklistPrefix = "_kbl_addr_";
constexpr std::string_view kPushEmulation = "t16_emulate_push";

// The functions that are not traced themselves, but are named for one that is.
std::vector<TextOffset> clones_of_traced(const SymbolTable& symbols,
                                         const std::function<bool(const Symbol&)>& is_traced) {
  std::vector<const Symbol*> clones;
  std::unordered_map<std::string_view, const Symbol*> originals;
  for (const Symbol& symbol : symbols.all()) {
    if (symbol.kind != Symbol::Kind::Function) continue;
    const std::string_view name = SymbolName(symbol.name).function;
    if (name.size() == symbol.name.size() || is_traced(symbol)) continue;
    clones.push_back(&symbol);
    originals[name] = nullptr;
  }
  for (const Symbol& symbol : symbols.all()) {
    if (symbol.kind != Symbol::Kind::Function) continue;
    const auto found = originals.find(symbol.name);
    if (found != originals.end() && (found->second == nullptr || symbol.is_global)) {
      found->second = &symbol;
    }
  }
  std::vector<TextOffset> offsets;
  for (const Symbol* clone : clones) {
    const Symbol* original = originals[SymbolName(clone->name).function];
    if (original != nullptr && is_traced(*original)) offsets.push_back(clone->offset);
  }
  return offsets;
}

}  // namespace

ProbeRules::ProbeRules(const SymbolTable& symbols, const ElfImage* file)
    : symbols_(symbols), file_(file) {
  if (const Symbol* end = symbols.find("_etext")) text_end_ = end->offset;
  add_range("_sinittext", "_einittext", "is __init code, which the kernel frees after booting");
  add_range("__kprobes_text_start", "__kprobes_text_end", "is part of the kprobes machinery");
  add_range("__entry_text_start", "__entry_text_end", "is exception entry code");
  add_range("__exception_text_start", "__exception_text_end", "is exception entry code");
  add_range("__irqentry_text_start", "__irqentry_text_end", "is interrupt entry code");
  add_range("__noinstr_text_start", "__noinstr_text_end", "is marked noinstr");
  add_range("__idmap_text_start", "__idmap_text_end", "runs with the MMU off");
  add_range("__hyp_text_start", "__hyp_text_end", "is hypervisor code");
  add_range("__hyp_idmap_text_start", "__hyp_idmap_text_end", "is hypervisor code");

  if (file == nullptr) {
    add_blacklist_by_name();
    return;
  }
  faulty_push_ = is_faulty(kPushEmulation);
  faulty_pop_ = is_faulty("t16_emulate_pop_nopc") || is_faulty("t16_emulate_pop_pc");
  blacklist_ = file->code_table("__start_kprobe_blacklist", "__stop_kprobe_blacklist");
  // arm64 refuses these itself. 32-bit ARM runs a copy, whose fault finds no fixup and is fatal.
  may_fault_ = file->absolute_table("__ex_table");
  // The kernel has this check unless it was built with CONFIG_KPROBE_EVENTS_ON_NOTRACE.
  if (symbols.find("__within_notrace_func") != nullptr) {
    ftrace_calls_ = file->code_table("__start_mcount_loc", "__stop_mcount_loc");
    skip_patchable_prefixes();
    // The kernel judges a clone that has no such call by its original.
    const auto has_call = [this](const Symbol& function) { return calls_ftrace(function); };
    for (const TextOffset clone : clones_of_traced(symbols, has_call)) {
      ftrace_calls_.insert(std::ranges::upper_bound(ftrace_calls_, clone), clone);
    }
  }
}

// From Linux 6.3, arm64 lists the two NOPs that come before each traced function, where the table
// otherwise lists an instruction of the function itself.
void ProbeRules::skip_patchable_prefixes() {
  constexpr int64_t kPrefixSize = 8;
  const auto is_prefix = [this](TextOffset entry) {
    return !symbols_.at({entry.bytes + kPrefixSize}).empty() && symbols_.at(entry).empty();
  };
  if (2 * std::ranges::count_if(ftrace_calls_, is_prefix) <= std::ssize(ftrace_calls_)) return;
  for (TextOffset& call : ftrace_calls_) call.bytes += kPrefixSize;
}

void ProbeRules::add_range(std::string_view start, std::string_view end, std::string_view reason) {
  const Symbol* first = symbols_.find(start);
  const Symbol* last = symbols_.find(end);
  if (first != nullptr && last != nullptr) ranges_.push_back({first->offset, last->offset, reason});
}

// NOKPROBE_SYMBOL(f) makes a variable _kbl_addr_f, which kallsyms has if it has data at all.
void ProbeRules::add_blacklist_by_name() {
  std::set<std::string_view> names;
  for (const Symbol& symbol : symbols_.all()) {
    if (symbol.name.starts_with(kBlacklistPrefix)) {
      names.insert(symbol.name.substr(kBlacklistPrefix.size()));
    }
  }
  for (const Symbol& symbol : symbols_.all()) {
    if (names.contains(symbol.name)) blacklist_.push_back(symbol.offset);
  }
}

bool ProbeRules::calls_ftrace(const Symbol& function) const {
  const auto call = std::ranges::lower_bound(ftrace_calls_, function.offset);
  return call != ftrace_calls_.end() &&
         static_cast<uint64_t>(call->bytes) - function.offset.bytes < function.size;
}

bool ProbeRules::is_notrace(TextOffset entry) const {
  const Symbol* function = symbols_.containing(entry);
  return !ftrace_calls_.empty() && (function == nullptr || !calls_ftrace(*function));
}

// Only a Thumb-2 kernel has these functions. A file of debug information alone has no code to
// judge.
bool ProbeRules::is_faulty(std::string_view emulation) const {
  const Symbol* function = symbols_.find(emulation);
  if (function == nullptr) return false;
  const std::string_view code = file_->bytes_at(file_->address_of(function->offset));
  return !code.empty() && !arch::is_sound_emulation(code);
}

bool ProbeRules::would_panic(TextOffset address) const {
  if (!faulty_push_ && !faulty_pop_) return false;
  const std::string_view code = file_->bytes_at(file_->address_of(address));
  return (faulty_push_ && arch::starts_with_short(arch::Op::StoreMultiple, code)) ||
         (faulty_pop_ && arch::starts_with_short(arch::Op::LoadMultiple, code));
}

std::optional<TextOffset> ProbeRules::unchecked_push(bool probes_modules) const {
  const Symbol* function = symbols_.find(kPushEmulation);
  if (function == nullptr) return std::nullopt;
  const bool has_code =
      file_ != nullptr && !file_->bytes_at(file_->address_of(function->offset)).empty();
  if (has_code && !(probes_modules && faulty_push_)) return std::nullopt;
  return function->offset;
}

bool ProbeRules::may_be_lone_push(std::optional<TextOffset> address) const {
  if (symbols_.find(kPushEmulation) == nullptr) return false;
  if (file_ == nullptr || !address) return true;
  const std::string_view code = file_->bytes_at(file_->address_of(*address));
  return code.empty() || arch::starts_with_lone_push(code);
}

bool ProbeRules::is_discarded(TextOffset address) const {
  return address.bytes < 0 || address >= text_end_;
}

std::optional<std::string> ProbeRules::why_unprobeable(TextOffset address) const {
  for (const Range& range : ranges_) {
    if (range.start <= address && address < range.end) return std::string(range.reason);
  }
  if (is_discarded(address)) return "is boot or __exit code, outside the kernel's resident text";
  const Symbol* function = symbols_.containing(address);
  const TextOffset entry = function != nullptr ? function->offset : address;
  if (std::ranges::binary_search(blacklist_, entry)) return "is on the kernel's kprobe blacklist";
  if (std::ranges::binary_search(may_fault_, address)) {
    return "has an instruction there with an exception table entry";
  }
  if (would_panic(address)) {
    return "has a 16-bit push or pop there, on which a kprobe panics this Thumb-2 kernel unless it "
           "is built with CFLAGS_actions-thumb.o=-ffixed-r7";
  }
  if (is_notrace(entry)) {
    return "is notrace or written in assembler, and this kernel lacks "
           "CONFIG_KPROBE_EVENTS_ON_NOTRACE";
  }
  return std::nullopt;
}

}  // namespace boardtap::symbols
