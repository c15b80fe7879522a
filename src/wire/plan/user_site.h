// Where a probe in a program is. Site::user holds one, encoded.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "wire/plan/plan.h"
#include "wire/protocol/codec.h"

namespace boardtap::wire {

// An instruction by which AArch64 code leaves its function.
struct Exit {
  uint64_t offset = 0;   // In the file.
  bool is_tail = false;  // The result comes later, so this takes the kernel's return probe.
  static auto fields(auto& s) { return std::tie(s.offset, s.is_tail); }
};

// The file is Site::anchor: a path on the board, which starts with "./" if the file was pushed.
// Site::text_offset is the link address, without the Thumb bit. For a return, it is the entry's.
struct UserSite {
  std::string build_id;  // Of the file, or empty. The agent refuses any other.
  uint64_t offset = 0;   // Of that address, in the file.
  bool is_thumb = false;
  uint32_t pid = 0;     // process(PID). The handler tests it too.
  std::string program;  // process("PATH").library(...): the path of the program.
  // A marker's 16-bit counter, to be raised while the probe is on. 0 if it has none.
  uint64_t semaphore_address = 0;
  uint64_t semaphore_offset = 0;
  std::vector<Exit> exits;  // Of a UserReturn in AArch64 code with no stub.
  // With Site::has_stub, and at that stub's trigger: 16 or 17, and the trigger's link address.
  uint32_t selector_register = 0;
  uint64_t trigger_address = 0;

  static auto fields(auto& s) {
    return std::tie(s.build_id, s.offset, s.is_thumb, s.pid, s.program, s.semaphore_address,
                    s.semaphore_offset, s.exits, s.selector_register, s.trigger_address);
  }
};

}  // namespace boardtap::wire
