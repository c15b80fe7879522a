#include "wire/protocol/symbol_text.h"

#include "base/parse.h"

namespace boardtap::wire {

std::string symbol_text(SymbolTopic topic, uint64_t address, const AddressInfo& location) {
  const auto& [module, symbol, offset, size, file, line, is_in_program] = location;
  if (topic == SymbolTopic::Module) return module;
  if (is_of_line(topic) || topic == SymbolTopic::Name) {
    if (is_of_line(topic) && !file.empty()) return file + ":" + std::to_string(line);
    if (!is_of_line(topic) && !symbol.empty()) return symbol;
    return is_in_program ? "" : hexadecimal(address);
  }
  const std::string place = symbol.empty()
                                ? hexadecimal(address)
                                : symbol + "+" + hexadecimal(offset) + "/" + hexadecimal(size);
  return module.empty() ? place : place + " [" + module + "]";
}

}  // namespace boardtap::wire
