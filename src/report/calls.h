// Names the system calls of a walk, and pairs each return with its entry.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "arch/host/system_call_table.h"
#include "report/trace.h"

namespace boardtap::report {

struct Call {
  bool is_entry = true;
  bool is_raw = true;      // From raw_syscalls, not from the call's own tracepoint.
  bool is_compat = false;  // A 32-bit program made it on a 64-bit kernel.
  int64_t number = 0;
  std::string_view name;  // Empty if the number, or the program's ABI, is unknown.
  const arch::SystemCall* known = nullptr;  // Only ever for a raw one.
  int64_t result = 0;
  std::optional<uint64_t> entered;  // For a return whose entry was seen.
};

class Calls {
 public:
  explicit Calls(const Trace& trace);

  bool has_raw() const { return has_raw_; }
  bool has_own() const { return has_own_; }
  // For every event of a walk, selected or not. Null unless it is a call's entry or return.
  const Call* follow(const Event& event) {
    const Role& role = roles_[event.type->index];
    return role.number != nullptr ? &step(event, role) : nullptr;
  }

 private:
  struct Role {
    const Field* number = nullptr;
    const Field* result = nullptr;  // Null for an entry.
    std::string_view name;          // Empty for a raw one.
  };

  const Call& step(const Event& event, const Role& role);
  void identify(const Event& event);

  uint32_t word_size_;  // The kernel's.
  bool has_raw_ = false;
  bool has_own_ = false;
  std::vector<Role> roles_;
  std::unordered_map<int64_t, const arch::SystemCall*> by_key_;
  std::unordered_map<uint64_t, Call> entries_;  // By thread, and whether raw.
  Call call_;
};

}  // namespace boardtap::report
