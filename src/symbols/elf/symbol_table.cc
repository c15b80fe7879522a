#include "symbols/elf/symbol_table.h"

#include <algorithm>
#include <tuple>
#include <unordered_set>
#include <utility>

namespace boardtap::symbols {
namespace {

// How many labels inside one function are stepped over to find the function.
constexpr int kMaxLabels = 64;

auto rank(const Symbol& symbol) {
  return std::tuple(symbol.kind, symbol.is_weak, symbol.name.find_first_not_of('_'),
                    !symbol.is_global, symbol.name);
}

// With Clang's CFI, as on Android, the body of f is f.cfi. f itself is a jump to it, which only
// calls through a pointer pass.
void mark_cfi_jumps(std::vector<Symbol>& symbols) {
  constexpr std::string_view kBody = ".cfi";
  std::unordered_set<std::string_view> jumps;
  for (const Symbol& symbol : symbols) {
    if (symbol.name.ends_with(kBody)) {
      jumps.insert(symbol.name.substr(0, symbol.name.size() - kBody.size()));
    }
  }
  if (jumps.empty()) return;
  for (Symbol& symbol : symbols) {
    if (symbol.kind == Symbol::Kind::Function && jumps.contains(symbol.name)) {
      symbol.kind = Symbol::Kind::Label;
    }
  }
}

// With ThinLTO too, a static function's name gets a dollar sign and a hash.
std::string_view without_hash(std::string_view name) {
  constexpr size_t kHashDigits = 32;
  const size_t sign = name.size() - kHashDigits - 1;
  return name.size() > kHashDigits + 1 && name[sign] == '$' ? name.substr(0, sign) : name;
}

}  // namespace

SymbolName::SymbolName(std::string_view symbol) {
  const std::string_view stem = symbol.substr(0, symbol.find('.'));
  function = without_hash(stem);
  for (std::string_view rest = symbol.substr(stem.size()); !rest.empty();) {
    rest.remove_prefix(1);
    const std::string_view suffix = rest.substr(0, rest.find('.'));
    rest.remove_prefix(suffix.size());
    // Link-time optimisation numbers static functions to keep their names apart.
    if (suffix.find_first_not_of("0123456789") == std::string_view::npos || suffix == "llvm" ||
        suffix == "lto_priv" || suffix == "__uniq" || suffix == "localalias" || suffix == "cfi") {
      continue;
    }
    const bool is_whole = suffix == "isra" || suffix == "constprop" || suffix == "specialized" ||
                          suffix == "argprom" || suffix == "argelim" || suffix == "clone";
    (is_whole ? is_clone : is_fragment) = true;
    may_drop_result |= suffix != "constprop";
  }
}

SymbolTable::SymbolTable(std::vector<Symbol> symbols, std::shared_ptr<const std::string> names)
    : symbols_(std::move(symbols)), names_(std::move(names)) {
  std::ranges::stable_sort(symbols_, {}, &Symbol::offset);
  mark_cfi_jumps(symbols_);
}

std::span<const Symbol> SymbolTable::at(TextOffset offset) const {
  return {std::ranges::lower_bound(symbols_, offset, {}, &Symbol::offset),
          std::ranges::upper_bound(symbols_, offset, {}, &Symbol::offset)};
}

const Symbol* SymbolTable::find(std::string_view name) const {
  const Symbol* found = nullptr;
  for (const Symbol& symbol : symbols_) {
    if (symbol.name != name) continue;
    if (symbol.is_global) return &symbol;
    if (found == nullptr) found = &symbol;
  }
  return found;
}

const Symbol* SymbolTable::containing(TextOffset offset) const {
  auto next = std::ranges::upper_bound(symbols_, offset, {}, &Symbol::offset);
  for (int step = 0; step < kMaxLabels && next != symbols_.begin(); ++step) {
    const std::span<const Symbol> aliases = at(std::prev(next)->offset);
    const uint64_t distance = static_cast<uint64_t>(offset.bytes) - aliases[0].offset.bytes;
    const Symbol* best = nullptr;
    for (const Symbol& alias : aliases) {
      if (distance < alias.size && (best == nullptr || is_better_name(alias, *best))) best = &alias;
    }
    if (best != nullptr) return best;
    next -= static_cast<ptrdiff_t>(aliases.size());
  }
  return nullptr;
}

bool is_better_name(const Symbol& a, const Symbol& b) { return rank(a) < rank(b); }

bool is_marker(std::string_view name) { return name.starts_with('$') || name.starts_with(".L"); }

}  // namespace boardtap::symbols
