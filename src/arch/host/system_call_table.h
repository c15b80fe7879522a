// Linux's system calls, for each ABI by which a program can make them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "arch/cpu.h"
#include "wire/plan/system_calls.h"

namespace boardtap::arch {

struct CallParameter {
  std::vector<std::string_view> names;  // For scripts. The first is for every other use.
  wire::CallArgument argument;
  bool is_unsigned = false;  // Though its values have names.
};

// One call of one ABI.
struct SystemCall {
  int32_t key = 0;  // As in wire::CallDescription.
  std::string_view name;
  std::string_view script_name;  // "pread"
  std::string_view older_name;   // Of a call whose probes see this one too: "pipe" for pipe2.
  bool is_32_bit = false;
  bool never_returns = false;
  // What the registers hold when it ends says nothing of how it began.
  bool replaces_registers = false;
  wire::CallArgument::Kind result = wire::CallArgument::Kind::Long;
  std::vector<CallParameter> parameters;
};

// All that a kernel for `cpu` may serve, by rising key. None for Cpu::Other.
const std::vector<SystemCall>& system_calls(Cpu cpu);

// Those of every CPU, with repeats.
std::vector<SystemCall> all_system_calls();

// The call that programs make instead of `call`, if the CPU's own ABI leaves that one out.
std::optional<std::string_view> replacement_system_call(Cpu cpu, std::string_view call);

// Null if there is none.
const SystemCall* find_system_call(Cpu cpu, int64_t key);

wire::CallDescription describe(const SystemCall& call);
wire::CallTable call_table(Cpu cpu);

}  // namespace boardtap::arch
