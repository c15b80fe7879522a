#include "session/run/user_names.h"

#include <fmt/core.h>

#include "base/failure.h"
#include "symbols/dwarf/entries.h"

namespace boardtap::session {

using wire::SymbolTopic;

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
  const SymbolTopic topic = question.topic;
  const symbols::CodeNames* names = names_of(question);
  const bool is_call = topic == SymbolTopic::CallOffset || topic == SymbolTopic::CallLine;
  const uint64_t address = question.address - (is_call ? 1 : 0);
  if (topic == SymbolTopic::Line || topic == SymbolTopic::CallLine) {
    const auto at = names != nullptr ? names->frames_at(address).front().at : symbols::SourceLine();
    return at.line != 0 ? fmt::format("{}:{}", at.file, at.line) : "";
  }
  const auto symbol = names != nullptr ? names->symbol_at(address) : std::nullopt;
  if (!symbol) {
    return topic == SymbolTopic::Name ? ""
                                      : fmt::format("{:#x} [{}]", question.address, question.file);
  }
  std::string name = symbols::without_signature(symbols::demangle(symbol->name));
  if (topic == SymbolTopic::Name) return name;
  return fmt::format("{}+{:#x}/{:#x} [{}]", name, question.address - symbol->address, symbol->size,
                     question.file);
}

}  // namespace boardtap::session
