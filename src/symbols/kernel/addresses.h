// What there is to say of a run-time address in the kernel: its symbol, its line and its frame.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "symbols/elf/address.h"
#include "symbols/kernel/kernel.h"
#include "wire/protocol/symbol_text.h"
#include "wire/protocol/unwind_table.h"

namespace boardtap::symbols {

// `text_address` is that of _stext. What is not known gives the address in hexadecimal, but for a
// module, which gives "".
std::string describe_address(Kernel& kernel, uint64_t address, uint64_t text_address,
                             wire::SymbolTopic topic);
wire::KernelFrameInfo describe_frame(Kernel& kernel, const wire::AskKernelFrame& question);

// The same for the whole of the kernel's image, in steps that each hold up to the next one.
struct AddressStep {
  int64_t start = 0;      // From _stext.
  std::string_view text;  // Empty where nothing is known.
  uint64_t number = 0;
  uint64_t size = 0;
};
using StepVisitor = std::function<void(const AddressStep&)>;
// A symbol and its size. The number is twice the offset into it, plus 1 if code can "return" to it.
void walk_names(Kernel& kernel, const StepVisitor& visit);
// A file, and a line in it.
void walk_lines(Kernel& kernel, const StepVisitor& visit);
// An encoded KernelFrameInfo, less its offset.
void walk_frames(Kernel& kernel, const StepVisitor& visit);

// As Kernel::locate, and also the labels of the assembler that leads back to a program.
std::optional<Kernel::Located> locate_code(Kernel& kernel, TextOffset offset);
// Whether a thread's kernel stack starts in the function of that name.
bool is_outermost(std::string_view name);
// Whether it is entered when the kernel's own code is interrupted, so that the frame outside it
// made no call.
bool takes_interrupt(std::string_view name);
// On 32-bit ARM: whether the function there has not made all of its frame yet, or has given some
// up. False if no vmlinux is at hand to tell.
bool is_between_frames(Kernel& kernel, TextOffset offset);
// Whether a stack whose last frame is there is whole. On some kernels, more frames follow.
bool can_end_stack(std::string_view name);

// Where a backtrace starts in a raw tracepoint's program, which has no registers: in the function
// that holds the array of arguments.
struct ArgumentsFrame {
  TextOffset code;   // An address at which it has saved its registers.
  uint32_t end = 0;  // From the array to the end of the frame.
};
std::optional<ArgumentsFrame> find_arguments_frame(Kernel& kernel, size_t arguments);

}  // namespace boardtap::symbols
