// What the agent can ask about an address, and the text of the answer, whoever looks it up.
#pragma once

#include <cstdint>
#include <string>

namespace boardtap::wire {

// library/symbols.stp passes these by number.
enum class SymbolTopic : uint8_t {
  Name,    // "vfs_read"
  Offset,  // "vfs_read+0x1c/0x2d4 [kernel]"
  Module,  // "kernel"
  Line,    // "fs/read_write.c:450"
  // Likewise for a return address, which belongs to the call before it.
  CallOffset,
  CallLine,
};

constexpr bool is_of_call(SymbolTopic topic) {
  return topic == SymbolTopic::CallOffset || topic == SymbolTopic::CallLine;
}
constexpr bool is_of_line(SymbolTopic topic) {
  return topic == SymbolTopic::Line || topic == SymbolTopic::CallLine;
}

// What is known of an address. Each string is empty if it is not known.
struct AddressInfo {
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
std::string symbol_text(SymbolTopic topic, uint64_t address, const AddressInfo& location);

inline constexpr const char* kNoKernelAddresses =
    "cannot name the kernel's addresses, since the board does not show where _stext is: that needs "
    "root, /proc/kallsyms, and a kernel.kptr_restrict that is under 2 or that root can change";

}  // namespace boardtap::wire
