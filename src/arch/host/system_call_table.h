// Linux's system calls, for each way that an ARM program can make them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "arch/cpu.h"
#include "wire/plan/system_calls.h"

namespace boardtap::arch {

// A 32-bit program on arm64 makes the calls of Arm.
enum class Abi : uint8_t { Arm, Arm64 };

// The kernel's name, such as "pread64". Empty for a number that the ABI does not use.
std::string_view system_call_name(Abi abi, int64_t number);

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

// Null if there is none.
const SystemCall* find_system_call(Cpu cpu, int64_t key);

wire::CallDescription describe(const SystemCall& call);
wire::CallTable call_table(Cpu cpu);

}  // namespace boardtap::arch
