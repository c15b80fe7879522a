#include "agent/kernel/loader.h"

#include <sys/stat.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>

namespace boardtap::agent {
namespace {

using Kind = wire::Relocation::Kind;

constexpr ino_t kFirstPidNamespace = 0xeffffffc;

// Probes see the process ids of the whole board, which a container's do not match.
bool in_container() {
  struct stat space {};
  return ::stat("/proc/self/ns/pid", &space) == 0 && space.st_ino != kFirstPidNamespace;
}

class Linker {
 public:
  Linker(const std::vector<Map>& maps, Run& run) : maps_(maps), run_(run) {}

  Result<std::vector<bpf_insn>> link(const wire::BpfProgram& program) {
    std::vector<bpf_insn> code;
    code.reserve(program.code.size());
    for (const wire::BpfInstruction& in : program.code) {
      code.push_back({in.code, static_cast<uint8_t>(in.dst & 15), static_cast<uint8_t>(in.src & 15),
                      in.offset, in.imm});
    }
    for (const wire::Relocation& relocation : program.relocations) {
      if (uint64_t{relocation.at} + 1 >= code.size()) return malformed();
      bpf_insn& low = code[relocation.at];
      bpf_insn& high = code[relocation.at + 1];
      const Result<uint64_t> value = value_of(relocation);
      BOARDTAP_TRY(value);
      const uint64_t sum = *value + static_cast<uint32_t>(low.imm) +
                           (uint64_t{static_cast<uint32_t>(high.imm)} << 32);
      low.imm = static_cast<int32_t>(sum);
      high.imm = static_cast<int32_t>(sum >> 32);
      if (relocation.kind == Kind::Map) low.src_reg = BPF_PSEUDO_MAP_FD;
      if (relocation.kind == Kind::MapValue) low.src_reg = BPF_PSEUDO_MAP_VALUE;
    }
    return code;
  }

 private:
  static Error malformed() { return {"a BPF program of the plan is malformed"}; }

  Result<uint64_t> value_of(const wire::Relocation& relocation) {
    if (relocation.kind == Kind::KernelAddress) {
      if (!text_) text_ = kernel_text_address();
      return *text_;
    }
    if (relocation.kind == Kind::Startup) {
      if (relocation.which >= std::size(wire::kIntrinsics)) return malformed();
      return static_cast<uint64_t>(run_.startup(static_cast<wire::Intrinsic>(relocation.which)));
    }
    if (relocation.which >= maps_.size()) return malformed();
    return static_cast<uint64_t>(maps_[relocation.which].fd());
  }

  const std::vector<Map>& maps_;
  Run& run_;
  std::optional<Result<uint64_t>> text_;
};

}  // namespace

Result<std::vector<Fd>> load_programs(const wire::Plan& plan, const std::vector<Map>& maps,
                                      Run& run) {
  if (run.startup(wire::Intrinsic::Target) != 0 && in_container()) {
    return Error{"the shell on the board is in a container, so target() would not match pid()",
                 "reach the board outside the container, or start it with --pid=host"};
  }
  Linker linker(maps, run);
  std::vector<Fd> programs;
  const JitOn jit;
  for (const wire::BpfProgram& program : plan.kernel.programs) {
    const auto code = linker.link(program);
    BOARDTAP_TRY(code);
    Result<Fd> loaded = load_program(*code, true);
    if (!loaded) {
      return Error{plan.handlers[program.handler].site.point + ": " + loaded.error().message,
                   loaded.error().advice};
    }
    programs.push_back(std::move(*loaded));
  }
  const auto compiled = std::count_if(programs.begin(), programs.end(), is_jit_compiled);
  run.detail("loaded " + std::to_string(programs.size()) + " BPF programs, " +
             std::to_string(compiled) + " JIT-compiled");
  return programs;
}

}  // namespace boardtap::agent
