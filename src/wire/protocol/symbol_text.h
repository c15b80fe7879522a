// The text of an answer to AskSymbol, which is the same whoever looks the address up.
#pragma once

#include <cstdint>
#include <string>

#include "wire/protocol/symbol_topic.h"

namespace boardtap::wire {

constexpr bool is_of_call(SymbolTopic topic) {
  return topic == SymbolTopic::CallOffset || topic == SymbolTopic::CallLine;
}
constexpr bool is_of_line(SymbolTopic topic) {
  return topic == SymbolTopic::Line || topic == SymbolTopic::CallLine;
}

// What is known of an address. Each string is empty if it is not known.
struct CodeLocation {
  std::string module;  // "kernel", a module's name, or a program's path.
  std::string symbol;
  uint64_t offset = 0;  // Into the symbol.
  uint64_t size = 0;
  std::string file;
  uint64_t line = 0;
  // An unknown name or line is then left empty, since only the agent has the run-time address.
  bool is_in_program = false;
};

// The address, in hexadecimal, stands for an unknown symbol or line.
std::string symbol_text(SymbolTopic topic, uint64_t address, const CodeLocation& location);

inline constexpr const char* kNoKernelAddresses =
    "cannot name the kernel's addresses, since the board does not show where _stext is: that needs "
    "root, /proc/kallsyms, and a kernel.kptr_restrict that is under 2 or that root can change";

}  // namespace boardtap::wire
