#include "agent/kernel/features.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <initializer_list>
#include <vector>

#include "agent/kernel/bpf.h"
#include "agent/kernel/held_switch.h"
#include "arch/native.h"
#include "linux/perf_open.h"
#include "linux/tracefs.h"

namespace boardtap::agent {
namespace {

// Loads the instructions, followed by `return 0`.
Result<Fd> load(std::initializer_list<bpf_insn> start, bpf_prog_type type = BPF_PROG_TYPE_KPROBE) {
  std::vector<bpf_insn> code(start);
  code.push_back({BPF_ALU64 | BPF_MOV, 0, 0, 0, 0});
  code.push_back({BPF_JMP | BPF_EXIT, 0, 0, 0, 0});
  return load_program(type, code, false);
}

bool loads(std::initializer_list<bpf_insn> start, bpf_prog_type type = BPF_PROG_TYPE_KPROBE) {
  return static_cast<bool>(load(start, type));
}

// It cannot with CONFIG_BPF_JIT_ALWAYS_ON.
bool can_interpret() {
  const HeldSwitch jit(kJitSwitch, Position::Off);
  const Result<Fd> program = load({});
  return program && !is_jit_compiled(*program);
}

// A map's value as a key came last, after "less than" jumps and reading a string.
bool has_map_arguments(const Map& array) {
  const bpf_insn map{BPF_LD | BPF_DW, 1, BPF_PSEUDO_MAP_FD, 0, array.fd()};
  const bpf_insn look_up{BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem};
  const bpf_insn stack{BPF_ALU64 | BPF_MOV | BPF_X, 6, 10, 0, 0};
  const bpf_insn top_word{BPF_ALU64, 6, 0, 0, -8};  // BPF_ADD is 0.
  return loads({stack,
                top_word,
                {BPF_ST | BPF_MEM | BPF_DW, 10, 0, -8, 0},
                map,
                {},
                {BPF_ALU64 | BPF_MOV | BPF_X, 2, 6, 0, 0},
                look_up,
                {BPF_JMP | BPF_JEQ, 0, 0, 4, 0},
                {BPF_ALU64 | BPF_MOV | BPF_X, 2, 0, 0, 0},
                map,
                {},
                look_up,
                {BPF_ALU64 | BPF_MOV | BPF_X, 1, 6, 0, 0},
                {BPF_ALU64 | BPF_MOV, 2, 0, 0, 8},
                {BPF_ALU64 | BPF_MOV, 3, 0, 0, 0},
                {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_probe_read_str},
                {BPF_JMP | BPF_JSLT, 0, 0, 0, 0}});
}

bool has_bounded_loops() {
  return loads({{BPF_ALU64 | BPF_MOV, 1, 0, 0, 2},
                {BPF_ALU64 | BPF_SUB, 1, 0, 0, 1},
                {BPF_JMP | BPF_JNE, 1, 0, -2, 0}});
}

bool has_atomic_bits() {
  return loads({{BPF_ALU64 | BPF_MOV, 1, 0, 0, 1},
                {BPF_STX | BPF_MEM | BPF_DW, 10, 1, -8, 0},
                {BPF_STX | BPF_ATOMIC | BPF_W, 10, 1, -8, BPF_OR | BPF_FETCH}});
}

// A kernel that is locked down has none of these.
bool can_read_by(bpf_func_id helper) {
  return loads({{BPF_ST | BPF_MEM | BPF_DW, 10, 0, -8, 0},
                {BPF_ALU64 | BPF_MOV | BPF_X, 1, 10, 0, 0},
                {BPF_ALU64, 1, 0, 0, -8},  // BPF_ADD is 0.
                {BPF_ALU64 | BPF_MOV, 2, 0, 0, 8},
                {BPF_ALU64 | BPF_MOV, 3, 0, 0, 0},
                {BPF_JMP | BPF_CALL, 0, 0, 0, helper}});
}

// On an ARMv8.2 core, the kernel's own guard against touching a process's memory stops probe_read.
// This has a program read a byte of ours into `array`, when we take our own name again.
bool reads_user_memory(const linux::Tracefs& tracefs, const Map& array) {
  static const char kByte = 1;
  const auto address = uint64_t{reinterpret_cast<uintptr_t>(&kByte)};
  const bpf_insn stack{BPF_ALU64 | BPF_MOV | BPF_X, 2, 10, 0, 0};
  const bpf_insn code[] = {{BPF_ST | BPF_MEM | BPF_DW, 10, 0, -8, 0},
                           {BPF_ST | BPF_MEM | BPF_DW, 10, 0, -16, 0},
                           {BPF_ALU64 | BPF_MOV | BPF_X, 1, 10, 0, 0},
                           {BPF_ALU64, 1, 0, 0, -16},  // BPF_ADD is 0.
                           {BPF_ALU64 | BPF_MOV, 2, 0, 0, 1},
                           {BPF_LD | BPF_DW, 3, 0, 0, static_cast<int32_t>(address)},
                           {0, 0, 0, 0, static_cast<int32_t>(address >> 32)},
                           {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_probe_read},
                           {BPF_JMP | BPF_JNE, 0, 0, 8, 0},
                           {BPF_LD | BPF_DW, 1, BPF_PSEUDO_MAP_FD, 0, array.fd()},
                           {},
                           stack,
                           {BPF_ALU64, 2, 0, 0, -8},
                           {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem},
                           {BPF_JMP | BPF_JEQ, 0, 0, 2, 0},
                           {BPF_LDX | BPF_MEM | BPF_DW, 1, 10, -16, 0},
                           {BPF_STX | BPF_XADD | BPF_DW, 0, 1, 0, 0},
                           {BPF_ALU64 | BPF_MOV, 0, 0, 0, 1},
                           {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}};
  const Result<Fd> program = load_program(BPF_PROG_TYPE_TRACEPOINT, code, false);
  const Result<uint64_t> id = tracefs.event_id("task/task_rename");
  if (!program || !id) return false;
  const Fd event = linux::open_perf_event({.type = PERF_TYPE_TRACEPOINT, .config = *id}, ::getpid(),
                                          linux::kEveryCpu);
  if (::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program->get()) != 0) return false;
  rename_self();
  const Result<std::string> sum = array.get(0);
  return sum && sum->front() != 0;
}

}  // namespace

void rename_self() {
  char name[16] = {};
  ::prctl(PR_GET_NAME, name);
  ::prctl(PR_SET_NAME, name);
}

wire::Features try_features() {
  lift_resource_limits();
  wire::Features features;
  const std::optional<linux::Tracefs> tracefs = linux::Tracefs::open();
  features.kprobe_events = tracefs && tracefs->has("kprobe_events");
  features.uprobe_events = tracefs && tracefs->has("uprobe_events");
  features.return_offsets = tracefs && tracefs->documents("(kretprobe)");
  const Result<Map> array = Map::create({}, 1);
  features.bpf =
      array && Map::create({wire::BpfMap::Kind::PerfBuffers, 4, 4, 1}, 1) && loads({}) &&
      linux::open_perf_event({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_BPF_OUTPUT});
  if (!features.bpf) return features;
  // Where the newer helpers are, the older may not be.
  features.read_helpers = can_read_by(BPF_FUNC_probe_read_kernel);
  features.map_arguments = features.read_helpers || has_map_arguments(*array);
  features.bpf = (features.read_helpers || can_read_by(BPF_FUNC_probe_read)) &&
                 (!has_unsound_jit(!features.map_arguments) || can_interpret());
  if (!features.bpf) return features;
  features.event_programs =
      loads({{BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_current_task}}, BPF_PROG_TYPE_PERF_EVENT);
  features.user_reads = features.read_helpers || !arch::kNative.kernel.may_deny_user_reads ||
                        (tracefs && reads_user_memory(*tracefs, *array));
  features.map_values = loads({{BPF_LD | BPF_DW, 1, BPF_PSEUDO_MAP_VALUE, 0, array->fd()}, {}});
  features.bounded_loops = has_bounded_loops();
  features.atomic_bits = has_atomic_bits();
  features.raw_tracepoints = loads({}, BPF_PROG_TYPE_RAW_TRACEPOINT);
  return features;
}

}  // namespace boardtap::agent
