// The part of a plan that goes into the kernel: BPF programs, their maps and the globals in them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace boardtap::wire {

struct BpfInstruction {
  uint8_t code = 0;
  uint8_t dst = 0;
  uint8_t src = 0;
  int16_t offset = 0;
  int32_t imm = 0;
};

inline constexpr uint32_t kOwnProcesses = 4;
inline constexpr uint32_t kMaxLevels = 4;  // A task, a soft and a hard interrupt, and a kprobe.

// A 64-bit load whose value only the agent knows.
struct Relocation {
  enum class Kind : uint8_t {
    Map,            // Map number `which`.
    MapValue,       // The value of one-element array number `which`.
    KernelAddress,  // The address of Plan::anchors[which] is added.
    Startup,        // The value of Intrinsic `which`.
    OwnProcess,     // The id of process `which` of the kOwnProcesses that carry the output.
  };
  uint32_t at = 0;
  Kind kind = Kind::Map;
  uint32_t which = 0;
};

struct BpfProgram {
  uint32_t handler = 0;
  std::vector<BpfInstruction> code;
  std::vector<Relocation> relocations;
  // If not 0, the program is not attached: it is the only entry of this map. The handler's other
  // programs go to it by a tail call, for the next iterations of a loop.
  uint32_t loop_map = 0;
};

struct BpfMap {
  // An ArrayOfCpus stands in for a PerCpuArray. Its key is the CPU times `entries`, plus the index.
  enum class Kind : uint8_t { Array, PerCpuArray, ArrayOfCpus, Hash, PerfBuffers, Programs };
  Kind kind = Kind::Array;
  uint32_t key_size = 4;
  uint32_t value_size = 8;
  uint32_t entries = 1;
};

// Every plan with programs starts with these maps. Those of arrays follow.
enum FixedMap : uint32_t {
  kControlMap,  // Written by the agent: the gate, then start-up scalars, then zeros.
  kStopMap,     // Set by a handler that ends the run.
  kScratchMap,  // Per CPU and level: Counters, then the record being built, then strings.
  kDeltaMap,    // Per CPU, bank and level: the cells of scalar accumulators.
  kRecordMap,
  kFixedMaps,
};

// How a global is shared between handlers in the kernel and the VM, without a lock.
enum class Sharing : uint8_t {
  None,     // Only the VM has it.
  Startup,  // The kernel reads a copy made after the begin probes.
  Thread,   // Keyed by the current thread. The kernel has it between the begin and end probes.
  // Accumulators. Each CPU has cells of its own, which the agent folds into the VM's copy.
  Sum,
  Stat,
  Latest,  // Only ever assigned to: the newest value wins.
};

constexpr bool accumulates(Sharing sharing) { return sharing >= Sharing::Sum; }

struct SharedGlobal {
  uint32_t global = 0;
  Sharing sharing = Sharing::None;
  std::vector<uint32_t> key_sizes;  // Strings are padded with zeros.
  uint32_t cell_size = 0;
  uint32_t offset = 0;   // Of a scalar's cell, in the control or the delta map.
  uint32_t map = 0;      // Of an array. An accumulator has one for each bank, starting here.
  uint32_t handler = 0;  // One that changes it, and where: an error in folding points there.
  uint32_t place = 0;
};

struct KernelPlan {
  std::vector<BpfProgram> programs;
  std::vector<BpfMap> maps;
  std::vector<SharedGlobal> globals;
  uint32_t banks = 1;  // 2 where timers fold one bank while handlers add to the other.
  // Programs on raw tracepoints can interrupt others. Each level of nesting then has its own
  // scratch value and accumulators.
  uint32_t levels = 1;
  uint32_t delta_map = kDeltaMap;  // Or kScratchMap, which spares handlers a lookup.
  bool sends_records = false;
  bool streams = false;   // It sends more than the record of an error that ends the run.
  uint32_t stub_map = 0;  // The programs of stubs, by the numbers of their handlers.
  // For a kernel with no Features::map_arguments: records come in fragments
  // (wire/runtime/record.h), and an event takes only one program.
  bool is_stack_only = false;

  bool empty() const { return programs.empty(); }
};

}  // namespace boardtap::wire
