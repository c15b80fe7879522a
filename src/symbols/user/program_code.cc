#include "symbols/user/program_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "arch/instructions.h"
#include "symbols/dwarf/entries.h"
#include "symbols/elf/code_names.h"

namespace boardtap::symbols {
namespace {

using arch::InstructionSet;

constexpr uint32_t kReturn = 0xd65f03c0;
constexpr int kDeepestTail = 4;
constexpr uint64_t kMaxAtomicSequenceLength = 32;
constexpr uint64_t kMaxTableJumpLength = 16;
// Parts of the names of functions that look at their return address.
constexpr std::string_view kAddressReaders[] = {
    "setjmp", "getcontext", "swapcontext",     "vfork",  "dlsym",     "dlvsym",
    "dlopen", "dlmopen",    "dl_iterate_phdr", "mcount", "backtrace", "_Unwind_"};

// The starts of names in the C library that neither call back nor are points of cancellation.
constexpr std::string_view kNeverUnwind[] = {"mem",    "str",     "free",         "malloc",
                                             "calloc", "realloc", "pthread_mutex"};

uint32_t field(uint32_t word, int low, int width) { return (word >> low) & ((1U << width) - 1); }

// 0 where the file has no such bytes.
uint32_t word_at(const Vmlinux& file, uint64_t address) {
  uint32_t word = 0;
  file.bytes_at({address}).copy(reinterpret_cast<char*>(&word), sizeof word);
  return word;
}

uint64_t address_of(const Symbol& symbol) { return static_cast<uint64_t>(symbol.offset.bytes); }

const Symbol* function_at(const Vmlinux& file, uint64_t address) {
  const Symbol* symbol = file.symbols().containing(file.offset_of({address}));
  return symbol != nullptr && address_of(*symbol) == address ? symbol : nullptr;
}

bool is_in(const Vmlinux& file, std::string_view section, uint64_t address) {
  return file.code().section_range(section).value_or(AddressRange()).holds(address);
}

bool reads_return_address(std::string_view name) {
  return !name.starts_with("_Z") && std::ranges::any_of(kAddressReaders, [&](auto part) {
    return name.find(part) != std::string_view::npos;
  });
}

// Of adr, and of adrp.
uint64_t near_address(uint32_t word, uint64_t at) {
  const int64_t distance =
      (int64_t{field(word, 5, 19) << 2 | field(word, 29, 2)} ^ 0x100000) - 0x100000;
  return word >> 31 == 0 ? at + distance : (at & ~uint64_t{0xfff}) + distance * 4096;
}

// A switch adds an entry of its table to an address, and jumps to the sum.
bool is_table_jump(const Vmlinux& file, uint64_t at) {
  const uint32_t jumped = field(word_at(file, at), 5, 5);
  for (uint64_t back = 4; back <= kMaxTableJumpLength; back += 4) {
    const uint32_t word = word_at(file, at - back);
    if (field(word, 0, 5) == jumped) return word >> 24 == 0x8b;
  }
  return false;
}

// Follows the constants that straight-line code builds in its registers.
class Constants {
 public:
  Constants(const Vmlinux& file, const Symbol& function) : file_(file) {
    end_ = address_of(function) + function.size;
    for (uint64_t at = address_of(function); at < end_ && !file.bytes_at({at}).empty();) {
      const uint32_t word = word_at(file, at);
      const bool is_short = function.is_thumb && (word & 0xffff) < 0xe800;
      if (file.cpu().word_size == 8) {
        arm64(word, at);
      } else {
        function.is_thumb ? thumb(word & 0xffff, word >> 16, at) : arm(word, at);
      }
      at += is_short ? 2 : 4;
    }
  }

  // With the Thumb bit.
  const std::set<uint64_t>& code_addresses() const { return found_; }

 private:
  void set(uint32_t number, uint64_t value, bool is_relative) {
    if (file_.cpu().word_size == 4) value &= UINT32_MAX;
    values_.at(number) = value;
    const uint64_t address = value & ~uint64_t{1};
    const bool is_whole = is_relative || !is_position_independent();
    if (is_whole &&
        (is_relative ? is_in(file_, ".text", address) : function_at(file_, address) != nullptr)) {
      found_.insert(value);
    }
  }

  bool is_position_independent() const {
    const Elf32_Ehdr* header = elf32_getehdr(file_.code().elf());
    return header == nullptr || header->e_type == ET_DYN;
  }

  void load_literal(uint32_t number, uint64_t address) {
    if (address > 0 && address < end_) end_ = address;
    set(number, word_at(file_, address), false);
  }

  void load_slot(uint32_t number, uint64_t address) {
    if (file_.cpu().word_size == 4) address &= UINT32_MAX;
    values_.at(number) = 0;
    if (!is_in(file_, ".got", address)) return;
    const auto named = file_.got().find(address);
    if (named == file_.got().end()) {
      for (const uint64_t word : file_.code().words_at({address}, 1)) set(number, word, true);
    } else if (const Symbol* symbol = file_.symbols().find(named->second)) {
      set(number, address_of(*symbol) + (symbol->is_thumb ? 1 : 0), true);
    }
  }

  void move_half(uint32_t number, uint32_t half, bool is_top) {
    if (is_top) return set(number, (values_.at(number) & 0xffff) | half << 16, false);
    values_.at(number) = half;
  }

  void arm64(uint32_t word, uint64_t at) {
    const uint32_t to = field(word, 0, 5);
    const std::optional<uint64_t> page = pages_.at(field(word, 5, 5));
    if ((word & 0x9f000000) == 0x90000000) {  // adrp
      pages_.at(to) = near_address(word, at);
    } else if ((word & 0x9f000000) == 0x10000000) {  // adr
      set(to, near_address(word, at), true);
    } else if (page && (word & 0xffc00000) == 0x91000000) {  // add
      set(to, *page + field(word, 10, 12), true);
      pages_.at(to).reset();
    } else if (page && (word & 0xffc00000) == 0xf9400000) {  // ldr
      load_slot(to, *page + uint64_t{field(word, 10, 12)} * 8);
      pages_.at(to).reset();
    }
  }

  void arm(uint32_t word, uint64_t at) {
    const uint32_t to = field(word, 12, 4);
    const uint64_t other = values_.at(field(word, 0, 4));
    if ((word & 0x0fff0000) == 0x059f0000) load_literal(to, at + 8 + field(word, 0, 12));
    if ((word & 0x0fff0ff0) == 0x008f0000) set(to, at + 8 + other, true);
    if ((word & 0x0ff00ff0) == 0x07900000) load_slot(to, values_.at(field(word, 16, 4)) + other);
    if ((word & 0x0fb00000) == 0x03000000) {
      move_half(to, field(word, 16, 4) << 12 | field(word, 0, 12), field(word, 22, 1) != 0);
    }
  }

  void thumb(uint32_t first, uint32_t second, uint64_t at) {
    const uint64_t pool = (at + 4) & ~uint64_t{3};
    const uint32_t low = field(first, 0, 3);
    if ((first & 0xf800) == 0x4800) load_literal(field(first, 8, 3), pool + (first & 0xff) * 4UL);
    if (first == 0xf8df) load_literal(second >> 12, pool + field(second, 0, 12));
    if ((first & 0xff78) == 0x4478) {
      const uint32_t to = low | field(first, 7, 1) << 3;
      set(to, at + 4 + values_.at(to), true);
    }
    if ((first & 0xfe00) == 0x5800) {
      load_slot(low, values_.at(field(first, 3, 3)) + values_.at(field(first, 6, 3)));
    }
    if ((first & 0xfb70) == 0xf240 && second < 0x8000) {
      const uint32_t half = field(first, 0, 4) << 12 | field(first, 10, 1) << 11 |
                            field(second, 12, 3) << 8 | field(second, 0, 8);
      move_half(field(second, 8, 4), half, field(first, 7, 1) != 0);
    }
  }

  const Vmlinux& file_;
  uint64_t end_ = 0;
  std::array<uint64_t, 32> values_{};
  std::array<std::optional<uint64_t>, 32> pages_;
  std::set<uint64_t> found_;
};

}  // namespace

struct ExitFinder::Survey {
  std::vector<Way> ways;
  std::vector<uint64_t> targets;  // Of the jumps to other functions.
  bool is_complete = true;
  bool calls = false;
};

ExitFinder::ExitFinder(const Vmlinux& file) : file_(file) {
  const uint64_t start = file.code().section_range(".text").value_or(AddressRange()).start;
  const std::string_view code = file.bytes_at({start});
  for (size_t at = 0; const auto step = arch::decode(InstructionSet::Arm64, code, at); at += 4) {
    if (!step->branch) continue;
    const uint64_t target = start + at + *step->branch;
    const Symbol* holder = file.symbols().containing(file.offset_of({target}));
    if (holder == nullptr || target == address_of(*holder)) continue;
    if (start + at - address_of(*holder) >= holder->size) shared_.insert(address_of(*holder));
  }
}

ExitFinder::Survey ExitFinder::survey(const Symbol& function) const {
  const AddressRange own{address_of(function), address_of(function) + function.size};
  const std::string_view code = file_.bytes_at({own.start}).substr(0, function.size);
  Survey found{.is_complete = false};
  bool has_unknown_way = false;
  for (size_t offset = 0; const auto step = arch::decode(InstructionSet::Arm64, code, offset);
       offset += 4) {
    const uint64_t at = own.start + offset;
    const uint32_t word = word_at(file_, at);
    const bool is_call = word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000;
    found.calls |= is_call;
    // Code that ends otherwise runs on into the next function.
    if (word != 0xd503201f && word != 0) found.is_complete = is_call || !step->falls_through;
    if (word == kReturn) {
      found.ways.push_back({{at}});
    } else if (step->is_computed_jump ? !is_table_jump(file_, at) : word >> 16 == 0xd65f) {
      has_unknown_way = true;
    } else if (step->branch && !own.holds(at + *step->branch)) {
      const uint64_t target = at + *step->branch;
      const std::string_view name = name_at(target);
      has_unknown_way |= step->falls_through || name.find(".cold") != std::string_view::npos ||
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
  if (word_at(file_, target) == 0xd503245f) target += 4;  // bti c
  const uint64_t slot = near_address(word_at(file_, target), target) +
                        uint64_t{field(word_at(file_, target + 4), 10, 12)} * 8;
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
  const Survey found = survey(*function);
  return found.calls || !found.is_complete || depth == kDeepestTail ||
         std::ranges::any_of(found.targets,
                             [&](uint64_t next) { return may_throw(next, depth + 1); });
}

ExitFinder::Exits ExitFinder::exits_of(const Symbol& function) const {
  const Survey found = survey(function);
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
    return {.hazard = "it may leave by a jump, and Go's runtime cannot pass a return probe"};
  }
  return needs_stub ? Exits{.needs_stub = true} : Exits{found.ways};
}

std::optional<std::string> why_no_uprobe(const Vmlinux& file, LinkAddress address) {
  const auto is_exclusive = [](uint32_t word) { return (word & 0x3f800000) == 0x08000000; };
  if (address.value % 4 != 0) return "it is not at an instruction";
  for (uint64_t back = 0; back <= kMaxAtomicSequenceLength; back += 4) {
    const uint32_t earlier = word_at(file, address.value - back);
    if (back > 0 && (earlier == kReturn || earlier >> 26 == 5)) break;
    if (!is_exclusive(earlier)) continue;
    if (back > 0 && field(earlier, 22, 1) == 0) break;
    return "it is within an atomic sequence, which a probe would keep from ever succeeding";
  }
  const uint32_t word = word_at(file, address.value);
  const uint32_t hint = (word & 0xfffff01f) == 0xd503201f ? field(word, 5, 7) : 0;
  const bool is_bad_hint =
      (hint >= 1 && hint <= 6) || hint == 12 || hint == 14 || (hint >= 28 && hint <= 31);
  const bool is_trap = word >> 24 == 0xd4;
  const bool sets_system = (word & 0xfff00000) == 0xd5100000 || (word & 0xfff8f01f) == 0xd500401f;
  const bool is_signed_jump = (word & 0xfe1ff800) == 0xd61f0800;
  const bool is_odd_literal = (word & 0x3f000000) == 0x1c000000 || word >> 24 == 0xd8;
  const bool is_ordered = (word & 0x3f000000) == 0x08000000;
  if (!is_bad_hint && !is_trap && !sets_system && !is_signed_jump && !is_odd_literal &&
      !is_ordered) {
    return std::nullopt;
  }
  return fmt::format("the kernel cannot step over its instruction, {:#010x}", word);
}

std::vector<Symbol> implementations_of(const Vmlinux& file, const Symbol& chooser) {
  std::vector<Symbol> found;
  const Constants constants(file, chooser);
  for (const uint64_t value : constants.code_addresses()) {
    const uint64_t address = value & ~uint64_t{1};
    const Symbol* holder = file.symbols().containing(file.offset_of({address}));
    if (holder != nullptr && address_of(*holder) != address) continue;
    Symbol& function = found.emplace_back(chooser);
    function.offset = file.offset_of({address});
    function.size = holder != nullptr ? holder->size : 0;
    function.is_thumb = (value & 1) != 0;
  }
  return found;
}

bool loops_to_entry(const Vmlinux& file, const Symbol& function) {
  const InstructionSet set = file.cpu().word_size == 8 ? InstructionSet::Arm64
                             : function.is_thumb       ? InstructionSet::Thumb
                                                       : InstructionSet::Arm;
  const std::string_view code = file.bytes_at({address_of(function)}).substr(0, function.size);
  size_t at = 0;
  while (const auto step = arch::decode(set, code, at)) {
    if (step->branch == -static_cast<int64_t>(at)) return true;
    at += step->size;
  }
  return false;
}

}  // namespace boardtap::symbols
