// Finds what the kernel can do by trying it. Vendors backport, so versions say little.
#include <initializer_list>
#include <vector>

#include "agent/kernel/bpf.h"
#include "agent/kernel/probes.h"
#include "agent/kernel/tracefs.h"

namespace boardtap::agent {
namespace {

// Loads the instructions, followed by `return 0`.
bool loads(std::initializer_list<bpf_insn> start, bpf_prog_type type = BPF_PROG_TYPE_KPROBE) {
  std::vector<bpf_insn> code(start);
  code.push_back({BPF_ALU64 | BPF_MOV, 0, 0, 0, 0});
  code.push_back({BPF_JMP | BPF_EXIT, 0, 0, 0, 0});
  return static_cast<bool>(load_program(type, code, false));
}

// What every program may use: a "less than" jump, a map's value as a key, and reading a string.
bool has_basics(const Map& array) {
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

bool has_map_values(const Map& array) {
  return loads({{BPF_LD | BPF_DW, 1, BPF_PSEUDO_MAP_VALUE, 0, array.fd()}, {}});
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

bool has_read_helpers() {
  return loads({{BPF_ALU64 | BPF_MOV | BPF_X, 1, 10, 0, 0},
                {BPF_ALU64, 1, 0, 0, -8},  // BPF_ADD is 0.
                {BPF_ALU64 | BPF_MOV, 2, 0, 0, 8},
                {BPF_ALU64 | BPF_MOV, 3, 0, 0, 0},
                {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_probe_read_kernel}});
}

}  // namespace

wire::Features try_features() {
  lift_resource_limits();
  wire::Features features;
  const Result<Tracefs> tracefs = Tracefs::open();
  features.kprobe_events = tracefs && tracefs->has("kprobe_events");
  features.uprobe_events = tracefs && tracefs->has("uprobe_events");
  const Result<Map> array = Map::create({}, 1);
  features.bpf = array && Map::create({wire::BpfMap::Kind::PerfBuffers, 4, 4, 1}, 1);
  if (!features.bpf) return features;
  // Where the newer helpers are, the older may not be.
  features.read_helpers = has_read_helpers();
  features.bpf = has_basics(*array) || features.read_helpers;
  if (!features.bpf) return features;
  features.map_values = has_map_values(*array);
  features.bounded_loops = has_bounded_loops();
  features.atomic_bits = has_atomic_bits();
  features.raw_tracepoints = loads({}, BPF_PROG_TYPE_RAW_TRACEPOINT);
  return features;
}

}  // namespace boardtap::agent
