// The ways to see system calls, and where each has a call's number, arguments and result.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "compile/ir/ir.h"
#include "symbols/kernel/event_fields.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::compile::lowering {

struct CallNeeds {
  bool memory = false;  // Or, at a return, arguments.
  bool stack = false;
};

class CallRoute {
 public:
  // Throws Failure if the kernel has no route that serves.
  CallRoute(symbols::Kernel& kernel, const wire::Features& features, CallNeeds needs);

  void place(wire::Site& site, bool is_return) const;

  // At a return, it may be another call's if the call has replaced the registers.
  Node number(bool is_return) const;
  Node word(uint32_t which, bool is_return) const;
  Node result() const;  // Its low word, at least.
  Node is_compat() const;

  // Makes a ReadString one that is safe to make for every call, whatever its pointer is.
  void bound(Node& read, uint32_t string_size) const;

 private:
  enum class Kind : uint8_t {
    Raw,     // The tracepoints' own arguments, which are the cheapest.
    Fields,  // What they record. ftrace needs nothing else for it.
    Kprobe,  // The functions that fire them.
  };

  Node saved(uint32_t offset, uint32_t size, bool is_signed = false) const;
  Node field(bool is_return, std::string_view name, uint32_t element = 0) const;

  const arch::Architecture& cpu_;
  uint32_t word_size_;
  bool has_bpf_;
  Kind kind_;
  // For the entry, then the return.
  std::array<std::vector<symbols::EventField>, 2> fields_;
  std::array<int64_t, 2> functions_{};
};

}  // namespace boardtap::compile::lowering
