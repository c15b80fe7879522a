// Reads what the script behind `boardtap syscalls` prints.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "wire/runtime/call_text.h"

namespace boardtap::report {

// Of all the calls that have one number. Times are in nanoseconds.
struct CallTally {
  uint64_t calls = 0;
  uint64_t errors = 0;
  uint64_t timed = 0;  // Those that returned.
  uint64_t total = 0;
  uint64_t longest = 0;

  void add(const CallTally& more) {
    *this = {calls + more.calls, errors + more.errors, timed + more.timed, total + more.total,
             std::max(longest, more.longest)};
  }
};

struct CallRecord {
  enum class Kind : char {
    Entry = 'E',
    Return = 'R',  // It has no `pid`, `words` or `command`.
    Exec = 'P',    // `pid` is the thread's id before it, and the first slot is the program's path.
    Fork = 'F',    // `tid` is the new thread's.
    Exit = 'X',
    Tick = 'T',
    Tally = 'S',
    Total = 'N',  // The last. `time` is how many calls the script saw begin.
  };
  Kind kind = Kind::Tick;
  uint64_t time = 0;
  int64_t pid = 0;
  int64_t tid = 0;
  int64_t key = 0;
  std::array<int64_t, wire::kCallWords> words{};
  int64_t result = 0;
  std::string command;
  std::array<std::string, wire::kCallSlots> slots;
  CallTally tally;

  // It points into the record.
  wire::CallValues values() const;
};

// Takes a record from the front of `bytes`, unless only part of one is there. Throws Failure.
std::optional<CallRecord> take_call_record(std::string_view& bytes, uint32_t word_size);

}  // namespace boardtap::report
