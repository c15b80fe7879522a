#include "session/run/user_names.h"

#include "base/failure.h"
#include "symbols/dwarf/entries.h"
#include "wire/protocol/symbol_text.h"

namespace boardtap::session {

const symbols::CodeNames* UserNames::names_of(const wire::AskSymbol& question) {
  const auto [entry, is_new] = opened_.try_emplace(question.build_id + question.file);
  std::optional<symbols::CodeNames>& names = entry->second;
  if (is_new) {
    const symbols::HostCopy& copy = files_.find(question.file, question.build_id);
    std::vector<std::string> troubles = copy.mismatches;
    try {
      if (!copy.code.empty() || !copy.debug.empty()) names.emplace(copy.code, copy.debug);
    } catch (const Failure& failure) {
      troubles.emplace_back(failure.what());
    }
    for (const std::string& trouble : troubles) {
      if (files_.sources().warn) files_.sources().warn("a file is not used for names: " + trouble);
    }
  }
  return names ? &*names : nullptr;
}

std::string UserNames::answer(const wire::AskSymbol& question) {
  const symbols::CodeNames* names = names_of(question);
  const uint64_t address = question.address - (wire::is_of_call(question.topic) ? 1 : 0);
  wire::CodeLocation found{.module = question.file, .is_in_program = true};
  if (names != nullptr && wire::is_of_line(question.topic)) {
    const symbols::SourceLine at = names->frames_at(address).front().at;
    found.file = at.line != 0 ? at.file : "";
    found.line = at.line;
  } else if (const auto symbol = names != nullptr ? names->symbol_at(address) : std::nullopt) {
    found.symbol = symbols::without_signature(symbols::demangle(symbol->name));
    found.offset = question.address - symbol->address;
    found.size = symbol->size;
  }
  return wire::symbol_text(question.topic, question.address, found);
}

}  // namespace boardtap::session
