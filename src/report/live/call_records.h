// The script behind `boardtap syscalls`, and the reader of what it prints.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wire/runtime/call_text.h"

namespace boardtap::report {

struct CallScript {
  std::vector<std::string> calls;  // The kernel's names. Empty for all.
  bool follows_target = false;     // Otherwise it traces the whole board.
  bool reads_arguments = true;
  bool ticks = false;

  std::string text() const;
};

struct CallRecord {
  enum class Kind : char {
    Entry = 'E',
    Return = 'R',
    Exec = 'P',  // `pid` is the thread's id before it, and the first slot is the program's path.
    Fork = 'F',  // `tid` is the new thread's.
    Exit = 'X',
    Tick = 'T',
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

  // It points into the record.
  wire::CallValues values() const;
};

// Takes a record from the front of `bytes`, unless only part of one is there. Throws Failure.
std::optional<CallRecord> take_call_record(std::string_view& bytes);

}  // namespace boardtap::report
