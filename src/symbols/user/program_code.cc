#include "symbols/user/program_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "arch/host/code.h"
#include "symbols/dwarf/entries.h"
#include "symbols/elf/code_names.h"

namespace boardtap::symbols {
namespace {

using arch::Flow;
using arch::Instruction;
using arch::Op;

constexpr int kDeepestTail = 4;
// Parts of the names of functions that look at their return address.
constexpr std::string_view kAddressReaders[] = {
    "setjmp", "getcontext", "swapcontext",     "vfork",  "dlsym",     "dlvsym",
    "dlopen", "dlmopen",    "dl_iterate_phdr", "mcount", "backtrace", "_Unwind_"};

// The starts of names in the C library that neither call back nor are points of cancellation.
constexpr std::string_view kNeverUnwind[] = {"mem",    "str",     "free",         "malloc",
                                             "calloc", "realloc", "pthread_mutex"};

const arch::CodeTraits& traits_of(const ElfImage& file) {
  return arch::code_traits(file.cpu().cpu);
}

arch::WordReader words_of(const ElfImage& file) {
  return [&file](uint64_t address) { return arch::word_at(file.bytes_at({address}), 0); };
}

uint64_t address_of(const Symbol& symbol) { return static_cast<uint64_t>(symbol.offset.bytes); }

const Symbol* function_at(const ElfImage& file, uint64_t address) {
  const Symbol* symbol = file.symbol_at(address);
  return symbol != nullptr && address_of(*symbol) == address ? symbol : nullptr;
}

bool is_in(const ElfImage& file, std::string_view section, uint64_t address) {
  return file.code().section_range(section).value_or(AddressRange()).holds(address);
}

bool reads_return_address(std::string_view name) {
  return !name.starts_with("_Z") && std::ranges::any_of(kAddressReaders, [&](auto part) {
    return name.find(part) != std::string_view::npos;
  });
}

// Follows the constants that straight-line code builds in its registers.
class Constants {
 public:
  Constants(const ElfImage& file, const Symbol& function) : file_(file) {
    is_fixed_ = file.code().mapped().header.e_type != ET_DYN;
    end_ = address_of(function) + function.size;
    const arch::InstructionSet& set = traits_of(file).set(function.is_thumb);
    for (uint64_t at = address_of(function); at < end_ && !file.bytes_at({at}).empty();) {
      const Instruction it = set.decode(words_of(file)(at));
      // The pc reads as the address two instructions of the shortest kind further on.
      values_.at(pc()) = at + 2 * uint64_t{set.alignment};
      if (it.rd < values_.size() && it.rd != pc()) step(it, at);
      at += it.size;
    }
  }

  // With the Thumb bit.
  const std::set<uint64_t>& code_addresses() const { return found_; }

 private:
  void set(uint32_t number, uint64_t value, bool is_relative) {
    value &= arch::word_mask(file_.cpu().word_size);
    values_.at(number) = value;
    const uint64_t address = arch::code_address(value);
    if (is_relative ? is_in(file_, ".text", address)
                    : is_fixed_ && function_at(file_, address) != nullptr) {
      found_.insert(value);
    }
  }

  void load_slot(uint32_t number, uint64_t address) {
    address &= arch::word_mask(file_.cpu().word_size);
    values_.at(number) = 0;
    if (!is_in(file_, ".got", address)) return;
    const auto named = file_.got().find(address);
    if (named == file_.got().end()) {
      for (const uint64_t word : file_.code().words_at({address}, 1)) set(number, word, true);
    } else if (const Symbol* symbol = file_.symbols().find(named->second)) {
      set(number, address_of(*symbol) + (symbol->is_thumb ? 1 : 0), true);
    }
  }

  uint32_t pc() const { return file_.cpu().registers.pc; }

  void step(const Instruction& it, uint64_t at) {
    const bool is_load =
        it.op == Op::Load && it.width == file_.cpu().word_size && !it.is_pair && !it.writes_back;
    const bool has_index = it.rn < values_.size() && it.rm < values_.size() && it.shift == 0;
    const std::optional<uint64_t> page = it.rn < pages_.size() ? pages_.at(it.rn) : std::nullopt;
    const auto number = static_cast<uint32_t>(it.immediate);
    if (it.op == Op::Page) {
      pages_.at(it.rd) = it.target(at);
    } else if (it.op == Op::Address) {
      set(it.rd, it.target(at), true);
    } else if (it.op == Op::MoveLow) {
      values_.at(it.rd) = number;
    } else if (it.op == Op::MoveTop) {
      set(it.rd, (values_.at(it.rd) & 0xffff) | number << 16, false);
    } else if (page && it.op == Op::AddImmediate && !it.sets_flags && number < 4096) {
      set(it.rd, *page + number, true);
      pages_.at(it.rd).reset();
    } else if (page && is_load && it.rm == arch::kNoRegister) {
      load_slot(it.rd, *page + it.immediate);
      pages_.at(it.rd).reset();
    } else if (is_load && it.rn == pc() && it.is_pc_relative && it.target(at) > at) {
      end_ = std::min(end_, it.target(at));  // The literals follow the code.
      const std::vector<uint64_t> literal = file_.code().words_at({it.target(at)}, 1);
      set(it.rd, literal.empty() ? 0 : literal[0], false);
    } else if (is_load && has_index) {
      load_slot(it.rd, values_.at(it.rn) + values_.at(it.rm));
    } else if (it.op == Op::Add && has_index && (it.rn == pc() || it.rm == pc())) {
      set(it.rd, values_.at(it.rn) + values_.at(it.rm), true);
    }
  }

  const ElfImage& file_;
  bool is_fixed_ = false;  // Not position-independent.
  uint64_t end_ = 0;
  std::array<uint64_t, 33> values_{};
  std::array<std::optional<uint64_t>, 33> pages_;
  std::set<uint64_t> found_;
};

}  // namespace

struct ExitFinder::BodySummary {
  std::vector<Way> ways;
  std::vector<uint64_t> targets;  // Of the jumps to other functions.
  bool is_complete = true;
  bool calls = false;
};

ExitFinder::ExitFinder(const ElfImage& file) : file_(file) {
  const uint64_t start = file.code().section_range(".text").value_or(AddressRange()).start;
  const std::string_view code = file.bytes_at({start});
  const arch::InstructionSet& set = traits_of(file).usual_set;
  for (size_t next = 0; const auto step = set.at(code, next);) {
    const size_t at = next;
    next += step->size;
    if (step->flow != Flow::Jump) continue;
    const uint64_t target = step->target(start + at);
    const Symbol* holder = file.symbol_at(target);
    if (holder == nullptr || target == address_of(*holder)) continue;
    if (start + at - address_of(*holder) >= holder->size) shared_.insert(address_of(*holder));
  }
}

ExitFinder::BodySummary ExitFinder::summarize(const Symbol& function) const {
  const AddressRange own{address_of(function), address_of(function) + function.size};
  const std::string_view code = file_.bytes_at({own.start}).substr(0, function.size);
  BodySummary found{.is_complete = false};
  bool has_unknown_way = false;
  const arch::CodeTraits& traits = traits_of(file_);
  for (size_t offset = 0; const auto step = traits.usual_set.at(code, offset);) {
    const uint64_t at = own.start + offset;
    offset += step->size;
    found.calls |= step->is_call();
    // Code that ends otherwise runs on into the next function.
    if (!step->is_nop() && step->bits != 0)
      found.is_complete = step->is_call() || !step->falls_through();
    if (step->flow == Flow::Return && step->op == Op::Branch &&
        step->rm == file_.cpu().registers.lr) {
      found.ways.push_back({{at}});
    } else if (step->flow == Flow::IndirectJump ? !traits.is_table_jump(words_of(file_), at)
                                                : step->flow == Flow::Return) {
      has_unknown_way = true;
    } else if (step->flow == Flow::Jump && !own.holds(step->target(at))) {
      const uint64_t target = step->target(at);
      const std::string_view name = name_at(target);
      has_unknown_way |= step->is_conditional || name.find(".cold") != std::string_view::npos ||
                         (name.empty() && !is_in(file_, ".plt", target));
      found.ways.push_back({{at}, true});
      found.targets.push_back(target);
    }
  }
  found.is_complete &= !has_unknown_way && !shared_.contains(own.start);
  return found;
}

// Of a function, or of the one that an entry of the PLT leads to. Empty if unknown.
std::string_view ExitFinder::name_at(uint64_t target) const {
  if (const Symbol* symbol = function_at(file_, target)) return symbol->name;
  if (!is_in(file_, ".plt", target)) return {};
  const uint64_t slot = traits_of(file_).slot_of_plt_entry(words_of(file_), target);
  const auto named = file_.got().find(slot);
  return named != file_.got().end() ? named->second : "";
}

bool ExitFinder::may_throw(uint64_t target, int depth) const {
  const std::string_view name = name_at(target);
  if (name.starts_with("_Zdl") || name.starts_with("_Zda")) return false;  // operator delete
  const Symbol* function = function_at(file_, target);
  if (function == nullptr) {
    return std::ranges::none_of(kNeverUnwind, [&](auto start) { return name.starts_with(start); });
  }
  const BodySummary found = summarize(*function);
  return found.calls || !found.is_complete || depth == kDeepestTail ||
         std::ranges::any_of(found.targets,
                             [&](uint64_t next) { return may_throw(next, depth + 1); });
}

ExitFinder::Exits ExitFinder::exits_of(const Symbol& function) const {
  const BodySummary found = summarize(function);
  if (found.is_complete && found.targets.empty()) return {found.ways};
  if (reads_return_address(function.name)) {
    return {.hazard = "it depends on its return address, which a return probe replaces"};
  }
  bool needs_stub = !found.is_complete;
  for (const uint64_t target : found.targets) {
    needs_stub |= may_throw(target, 0);
    if (!reads_return_address(name_at(target))) continue;
    return {.hazard = fmt::format("it ends with a jump to {}, and that reads its return address",
                                  without_signature(demangle(name_at(target))))};
  }
  if (needs_stub && file_.code().section_range(".gopclntab")) {
    return {.hazard =
                "it may end in a tail call, and Go's runtime cannot unwind past a return probe"};
  }
  return needs_stub ? Exits{.needs_stub = true} : Exits{found.ways};
}

std::optional<std::string> why_no_uprobe(const ElfImage& file, LinkAddress address) {
  return traits_of(file).why_no_uprobe(words_of(file), address.value);
}

std::vector<Symbol> implementations_of(const ElfImage& file, const Symbol& chooser) {
  std::vector<Symbol> found;
  const Constants constants(file, chooser);
  for (const uint64_t value : constants.code_addresses()) {
    const uint64_t address = arch::code_address(value);
    const Symbol* holder = file.symbol_at(address);
    if (holder != nullptr && address_of(*holder) != address) continue;
    Symbol& function = found.emplace_back(chooser);
    function.offset = file.offset_of({address});
    function.size = holder != nullptr ? holder->size : 0;
    function.is_thumb = arch::has_thumb_bit(value);
  }
  return found;
}

bool loops_to_entry(const ElfImage& file, const Symbol& function) {
  const arch::InstructionSet& set = traits_of(file).set(function.is_thumb);
  const std::string_view code = file.bytes_at({address_of(function)}).substr(0, function.size);
  size_t at = 0;
  while (const auto step = set.at(code, at)) {
    if (step->flow == Flow::Jump && step->target(at) == 0) return true;
    at += step->size;
  }
  return false;
}

}  // namespace boardtap::symbols
