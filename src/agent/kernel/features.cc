// Finds what the kernel can do by trying it. Vendors backport, so versions say little.
#include <fcntl.h>

#include <cstdlib>
#include <initializer_list>
#include <vector>

#include "agent/kernel/bpf.h"
#include "agent/kernel/probes.h"
#include "agent/kernel/tracefs.h"

namespace boardtap::agent {
namespace {

// Loads the instructions, followed by `return 0`.
bool loads(std::initializer_list<bpf_insn> start) {
  std::vector<bpf_insn> code(start);
  code.push_back({BPF_ALU64 | BPF_MOV, 0, 0, 0, 0});
  code.push_back({BPF_JMP | BPF_EXIT, 0, 0, 0, 0});
  return static_cast<bool>(load_program(code, false));
}

bool has_map_values(const Map& array) {
  return loads({{BPF_LD | BPF_DW, 1, BPF_PSEUDO_MAP_VALUE, 0, array.fd()}, {}});
}

bool has_bounded_loops() {
  return loads({{BPF_ALU64 | BPF_MOV, 1, 0, 0, 2},
                {BPF_ALU64 | BPF_SUB, 1, 0, 0, 1},
                {BPF_JMP | BPF_JNE, 1, 0, -2, 0}});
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
  const Result<Map> array = Map::create({}, 1);
  features.bpf = array && loads({}) && Map::create({wire::BpfMap::Kind::PerfBuffers, 4, 4, 1}, 1);
  if (!features.bpf) return features;
  features.map_values = has_map_values(*array);
  features.bounded_loops = has_bounded_loops();
  features.read_helpers = has_read_helpers();
  return features;
}

Result<uint64_t> kernel_text_address() {
  // Reading all of kallsyms takes seconds on a slow board, and _stext is among its first lines.
  for (const size_t limit : {size_t{4096}, size_t{64} << 20}) {
    const Result<std::string> symbols = read_file("/proc/kallsyms", limit);
    if (!symbols) return symbols.error();
    const size_t name = symbols->find(" _stext\n");
    if (name == std::string::npos) continue;
    const size_t line = symbols->rfind('\n', name) + 1;
    const uint64_t address = std::strtoull(symbols->c_str() + line, nullptr, 16);
    if (address != 0) return address;
    return Error{"the kernel hides its addresses", "on the board: sysctl kernel.kptr_restrict=1"};
  }
  return Error{"/proc/kallsyms has no _stext"};
}

}  // namespace boardtap::agent
