// What there is to say of a run-time address in the kernel: its symbol, its line and its frame.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "symbols/address.h"
#include "symbols/kernel.h"
#include "wire/symbol_topic.h"

namespace boardtap::symbols {

// `text_address` is that of _stext. What is not known gives the address in hexadecimal, but for a
// module, which gives "".
std::string describe_address(Kernel& kernel, uint64_t address, uint64_t text_address,
                             wire::SymbolTopic topic);

// Where a backtrace starts in a raw tracepoint's program, which has no registers: in the function
// that holds the array of arguments.
struct ArgumentsFrame {
  TextOffset code;   // An address at which it has saved its registers.
  uint32_t end = 0;  // From the array to the end of the frame.
};
std::optional<ArgumentsFrame> find_arguments_frame(Kernel& kernel, size_t arguments);

}  // namespace boardtap::symbols
