// The bpf() system call: maps and programs.
#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "arch/native.h"
#include "base/file.h"
#include "base/result.h"
#include "wire/plan/kernel_plan.h"

namespace boardtap::agent {

class Map {
 public:
  static Result<Map> create(const wire::BpfMap& shape, uint32_t cpus);

  int fd() const { return fd_.get(); }

  // The value of a per-CPU map is that of every CPU, one after another.
  uint32_t value_size() const { return value_size_; }
  Result<std::string> get(uint32_t index) const;
  Status set(uint32_t index, const std::string& value) const;
  Status set(const std::string& key, const std::string& value) const;
  // For a map of programs or of perf buffers.
  Status set_descriptor(uint32_t index, int fd) const {
    return set(index, {reinterpret_cast<const char*>(&fd), sizeof fd});
  }

  // Empties a hash map that no program is changing.
  Status take_all(const std::function<void(std::string key, std::string value)>& take) const;

 private:
  bool call_on_parts(bpf_cmd command, uint32_t index, const char* value) const;

  Fd fd_;
  uint32_t key_size_ = 0;
  uint32_t value_size_ = 0;
  uint32_t parts_ = 1;  // How many of the kernel's entries one value takes, `entries_` apart.
  uint32_t entries_ = 0;
};

// A plan that was made with no board may have room for more than there are.
inline uint32_t planned_cpus(const wire::KernelPlan& plan) {
  // Each has a ring for records and one for stacks.
  return plan.maps[wire::kRecordMap].entries / 2;
}

// Of the scratch or the delta map: the size of what one CPU has in a value that Map::get() gives.
inline uint32_t cpu_share(const wire::KernelPlan& plan, uint32_t map) {
  const wire::BpfMap& shape = plan.maps[map];
  return shape.value_size / (shape.kind == wire::BpfMap::Kind::Array ? planned_cpus(plan) : 1);
}

// From Linux 4.20, a change to a map of maps returns once no BPF program can have the old value.
// This makes one, to maps that it keeps for the purpose.
void wait_for_programs();

// With `explain`, a refusal carries the end of the verifier's log. `is_jit_refusal` is set if the
// program passed the verifier, and may yet load with the JIT off.
Result<Fd> load_program(bpf_prog_type type, std::span<const bpf_insn> code, bool explain,
                        bool* is_jit_refusal = nullptr);
Fd open_raw_tracepoint(const std::string& name, const Fd& program);
// Runs a raw tracepoint's program in the agent's thread. True if it gives 0.
bool run_once(const Fd& program, std::span<const uint64_t> arguments);
bool is_jit_compiled(const Fd& program);
inline constexpr const char* kJitSwitch = "/proc/sys/net/core/bpf_jit_enable";
// `is_stack_only` marks a kernel before Linux 4.18.
constexpr bool has_unsound_jit(bool is_stack_only) {
  return is_stack_only && arch::kNative.kernel.has_unsound_early_jit;
}

// The kernel times every BPF program while this is open, from Linux 5.8 on.
Fd time_programs();
// How long it has run while it was timed, in nanoseconds.
uint64_t run_time(const Fd& program);

// Lifts the limits on locked memory, which older kernels charge maps to, and on descriptors.
void lift_resource_limits();

}  // namespace boardtap::agent
