#include "session/record/symbols.h"

#include <fmt/core.h>

#include "base/failure.h"
#include "base/parse.h"
#include "symbols/kernel/kallsyms.h"

namespace boardtap::session {

bool has_symbols_at_hand(symbols::Kernel& kernel) {
  return kernel.debug_info_at_hand() ||
         symbols::load_cached_symbols(symbols::default_symbol_cache(), kernel.identity().build_id);
}

void share_symbols(symbols::Kernel& kernel, bool is_partial, std::string& kallsyms) {
  if (!is_partial) {
    try {
      symbols::cache_symbols(symbols::default_symbol_cache(), kernel.identity().build_id,
                             symbols::parse_kallsyms(kallsyms));
    } catch (const Failure&) {
      // The addresses are hidden, which the recording tells of.
    }
    return;
  }
  // The first line is that of _stext.
  const uint64_t start = leading_number(kallsyms, 16);
  if (start == 0) return;
  kallsyms.erase(0, kallsyms.find('\n') + 1);
  const symbols::SymbolTable& table = kernel.symbols();
  for (const symbols::Symbol& symbol : table.all()) {
    if (symbol.kind == symbols::Symbol::Kind::Data) continue;
    // Of the names of one address, only the one that the kernel would print.
    const symbols::Symbol* best = table.containing(symbol.offset);
    if (best != nullptr && best != &symbol && best->offset == symbol.offset) continue;
    kallsyms += fmt::format("{:x} {} {}\n", start + static_cast<uint64_t>(symbol.offset.bytes),
                            symbol.is_global ? 'T' : 't', symbol.name);
  }
}

}  // namespace boardtap::session
