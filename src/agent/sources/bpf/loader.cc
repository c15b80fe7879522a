#include "agent/sources/bpf/loader.h"

#include <algorithm>
#include <optional>
#include <string>

#include "agent/core/liveness.h"
#include "agent/kernel/held_switch.h"
#include "agent/kernel/own_processes.h"
#include "agent/kernel/symbols.h"
#include "agent/sources/bpf/attachments.h"

namespace boardtap::agent {
namespace {

using Kind = wire::Relocation::Kind;

// Where the JIT is off, it stays off for more programs than this. On 32-bit ARM each takes a page
// of the 14 MB that modules share, and freeing each flushes the TLB over most of the kernel's
// addresses.
constexpr size_t kMaxForJit = 32;

bpf_prog_type program_type(wire::Trigger trigger) {
  if (trigger == wire::Trigger::Tracepoint) return BPF_PROG_TYPE_RAW_TRACEPOINT;
  if (trigger == wire::Trigger::Event) return BPF_PROG_TYPE_TRACEPOINT;
  return trigger == wire::Trigger::Profile ? BPF_PROG_TYPE_PERF_EVENT : BPF_PROG_TYPE_KPROBE;
}

// A kernel built for ARMv6 or older keeps a program's constants after its end, where only 4 KB of
// code can reach them. It then refuses a longer program, or in older releases interprets it.
class Loader {
 public:
  Loader(const wire::Plan& plan, const std::vector<Map>& maps, Attachments& attachments, Run& run)
      : plan_(plan), maps_(maps), attachments_(attachments), run_(run) {}

  Result<std::vector<Fd>> load_all() && {
    BOARDTAP_TRY(check_process_ids(run_));
    own_ = own_processes(run_);
    if (!has_unsound_jit(plan_.kernel.is_stack_only)) BOARDTAP_TRY(load_compiled());
    BOARDTAP_TRY(load_interpreted());
    run_.detail("loaded " + std::to_string(loaded_.size()) + " BPF programs, " +
                std::to_string(std::ranges::count_if(loaded_, is_jit_compiled)) + " JIT-compiled");
    return std::move(loaded_);
  }

 private:
  // Leaves out what has to be interpreted. The switch matters only while programs load.
  Status load_compiled() {
    std::optional<HeldSwitch> jit;
    if (loaded_.size() <= kMaxForJit) {
      jit.emplace(kJitSwitch, Position::On);
    } else if (std::ranges::any_of(plan_.handlers, &wire::Site::is_stub_trigger,
                                   &wire::Handler::site)) {
      jit.emplace(kJitSwitch, Position::Unchanged);
    }
    bool stubs_are_compiled = true;
    for (size_t i = 0; i < loaded_.size(); i++) {
      if (site(i).is_stub_trigger) continue;
      BOARDTAP_TRY(load(i, true));
      if (site(i).is_stub()) stubs_are_compiled &= is_jit_compiled(loaded_[i]);
    }
    // The trigger's program jumps to those of stubs, so the kernel wants all or none compiled.
    for (size_t i = 0; i < loaded_.size(); i++) {
      if (stubs_are_compiled && site(i).is_stub_trigger) BOARDTAP_TRY(load(i, false));
      if (!stubs_are_compiled && site(i).is_stub() && is_jit_compiled(loaded_[i]))
        loaded_[i].reset();
    }
    return ok();
  }

  Status load_interpreted() {
    std::optional<HeldSwitch> jit;
    for (size_t i = 0; i < loaded_.size(); i++) {
      if (loaded_[i]) continue;
      if (!jit) jit.emplace(kJitSwitch, Position::Off);
      BOARDTAP_TRY(load(i, false));
    }
    return ok();
  }

  const wire::Site& site(size_t program) const {
    return plan_.handlers[plan_.kernel.programs[program].handler].site;
  }

  Status load(size_t program, bool jit_may_refuse) {
    keep_alive();
    auto code = link(plan_.kernel.programs[program]);
    BOARDTAP_TRY(code);
    if (plan_.kernel.programs[program].loop_map == 0) {
      const auto guard = attachments_.guard_for(site(program));
      BOARDTAP_TRY(guard);
      code->insert(code->begin(), guard->begin(), guard->end());
    }
    bool by_jit = false;
    Result<Fd> loaded = load_program(program_type(site(program).trigger()), *code, true, &by_jit);
    if (loaded) loaded_[program] = std::move(*loaded);
    if (loaded || (jit_may_refuse && by_jit)) return ok();
    return Error{site(program).point + ": " + loaded.error().message, loaded.error().advice};
  }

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

  static Error malformed() { return {"a BPF program of the plan is malformed"}; }

  Result<uint64_t> value_of(const wire::Relocation& relocation) {
    if (relocation.kind == Kind::KernelAddress) return anchors_.at(relocation.which);
    if (relocation.kind == Kind::OwnProcess) return own_[relocation.which % own_.size()];
    if (relocation.kind == Kind::Startup) {
      const auto which = static_cast<wire::Intrinsic>(relocation.which);
      if (which != wire::Intrinsic::Target && which != wire::Intrinsic::AgentPid)
        return malformed();
      return static_cast<uint64_t>(run_.startup(which));
    }
    if (relocation.which >= maps_.size()) return malformed();
    return static_cast<uint64_t>(maps_[relocation.which].fd());
  }

  const wire::Plan& plan_;
  const std::vector<Map>& maps_;
  Attachments& attachments_;
  Run& run_;
  AnchorAddresses anchors_{plan_.anchors};
  OwnProcesses own_{};
  std::vector<Fd> loaded_ = std::vector<Fd>(plan_.kernel.programs.size());
};

}  // namespace

Result<std::vector<Fd>> load_programs(const wire::Plan& plan, const std::vector<Map>& maps,
                                      Attachments& attachments, Run& run) {
  return Loader(plan, maps, attachments, run).load_all();
}

}  // namespace boardtap::agent
