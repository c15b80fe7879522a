// Shows a system call's arguments, for a script's argstr and for `boardtap syscalls`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "wire/plan/system_calls.h"

namespace boardtap::wire {

// A probe reads at most these of the things that a call's arguments point to.
enum CallSlot : uint8_t { kFirstText, kSecondText, kThirdText, kData, kAddress, kCallSlots };

// What a probe has read of one call.
struct CallValues {
  std::array<int64_t, kCallWords> words{};
  int64_t result = 0;
  // Empty where nothing was read. Text follows a "=", or a "+" if it may go on. Other bytes are
  // 64-bit words, each as 16 hexadecimal digits.
  std::array<std::string_view, kCallSlots> slots;
};

// Where one argument's memory goes. A socket's address has both, for a path.
struct ArgumentSlots {
  std::optional<CallSlot> text;
  std::optional<CallSlot> bytes;
};

ArgumentSlots slots_of(const CallDescription& call, size_t argument);
bool is_written_by_call(CallArgument::Kind kind);

// Null if the table has no such call.
const CallDescription* find_call(const CallTable& table, int64_t key);
// For a call that the table lacks: "syscall_451".
std::string unknown_call_name(int64_t key);
// The one that scripts see.
std::string call_name(const CallTable& table, int64_t key);

// With the width and the sign of its type.
int64_t argument_value(const CallDescription& call, size_t argument, const CallValues& values);
// Empty for one that the call ignores.
std::string argument_text(const CallTable& table, const CallDescription& call, size_t argument,
                          const CallValues& values);
std::string arguments_text(const CallTable& table, const CallDescription& call,
                           const CallValues& values);

// The character itself, or a C escape for it. `in_quotes` escapes a quote and a backslash too.
std::string c_escape(char character, bool in_quotes);
// `bytes` as a C string, in ASCII.
std::string quoted_bytes(std::string_view bytes);

}  // namespace boardtap::wire
