// Turns the copy of a program's stack into the addresses of its frames.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/host/host.h"
#include "agent/process/tracker.h"
#include "agent/unwind/recent.h"
#include "agent/unwind/walk.h"
#include "wire/protocol/unwind_table.h"
#include "wire/stored/samples.h"

namespace boardtap::agent::unwind {

// A thread's program, as it was when the thread last entered the kernel.
struct UserStack {
  uint32_t word_size = 0;  // 0 for a thread of the kernel's.
  Registers<Word> registers;
  Word start = 0;  // Of `bytes`.
  std::string_view bytes;

  // Has an event's samples end with one, with up to `size` bytes.
  static void ask_for(perf_event_attr& attr, uint32_t size);
  static UserStack take(linux::PerfFields& sample);
};

struct UserFrame {
  process::Region* region = nullptr;  // Null if no code is known to be there.
  Word address = 0;                   // At run time, with no Thumb bit.
  bool is_return = false;
};

class Unwinder {
 public:
  Unwinder(Host& host, process::Tracker& tracker, bool is_for_profile = false)
      : is_for_profile_(is_for_profile), host_(host), tracker_(tracker) {}

  // Fills `frames`, innermost first, and says why if they stop short. After Cut::TableLate, try
  // again when take_tables() is true. If `recent` knows the callers, it gives only the innermost.
  std::optional<wire::Cut> unwind(const UserStack& stack, uint32_t pid, process::Space& space,
                                  std::vector<UserFrame>& frames, RecentCallers* recent = nullptr);
  // Whether any has come from the host.
  bool take_tables();

 private:
  struct Stack;
  struct Page {
    uint32_t file = 0;
    Word number = 0;
    std::optional<size_t> question;  // Until it is answered.
    bool is_file_bare = false;       // The host has no table for any of the file.
    wire::UnwindTable table;         // Each step is from the start of the page.
  };
  struct Known {
    uint32_t key = 0;  // From the file's number. It is never 0.
    Word address = 0;
    arch::UnwindRule rule;
  };

  // These three give none until the host has answered. A return address has its Thumb bit.
  const arch::UnwindRule* rule_at(const process::File& file, Word address, bool is_return);
  std::optional<arch::UnwindRule> work_out(const process::File& file, Word address, bool is_return);
  std::optional<arch::UnwindRule> from_host(const process::File& file, Word address);

  bool is_for_profile_;
  Host& host_;
  process::Tracker& tracker_;
  std::vector<Page> pages_;
  std::vector<Known> known_;
};

}  // namespace boardtap::agent::unwind
