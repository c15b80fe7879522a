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

class Linker {
 public:
  Linker(const std::vector<Map>& maps, std::vector<uint64_t> anchors, Run& run)
      : maps_(maps), anchors_(std::move(anchors)), own_(own_processes(run)), run_(run) {}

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
      if (relocation.which >= anchors_.size()) return malformed();
      return anchors_[relocation.which];
    }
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

  const std::vector<Map>& maps_;
  const std::vector<uint64_t> anchors_;
  const OwnProcesses own_;
  Run& run_;
};

// A kernel built for ARMv6 or older keeps a program's constants after its end, where only 4 KB of
// code can reach them. It then refuses a longer program, or in older releases interprets it.
class Loader {
 public:
  Loader(const wire::Plan& plan, Linker& linker, Attachments& attachments)
      : plan_(plan),
        linker_(linker),
        attachments_(attachments),
        loaded_(plan.kernel.programs.size()) {}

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

  std::vector<Fd> take() { return std::move(loaded_); }

 private:
  const wire::Site& site(size_t program) const {
    return plan_.handlers[plan_.kernel.programs[program].handler].site;
  }

  Status load(size_t program, bool jit_may_refuse) {
    keep_alive();
    auto code = linker_.link(plan_.kernel.programs[program]);
    BOARDTAP_TRY(code);
    if (plan_.kernel.programs[program].loop_map == 0) {
      const auto guard = attachments_.guard_for(site(program));
      BOARDTAP_TRY(guard);
      code->insert(code->begin(), guard->begin(), guard->end());
    }
    Result<Fd> loaded = load_program(program_type(site(program).trigger()), *code, true);
    if (loaded) loaded_[program] = std::move(*loaded);
    if (loaded || (jit_may_refuse && is_jit_refusal(loaded.error()))) return ok();
    return Error{site(program).point + ": " + loaded.error().message, loaded.error().advice};
  }

  const wire::Plan& plan_;
  Linker& linker_;
  Attachments& attachments_;
  std::vector<Fd> loaded_;
};

}  // namespace

Result<std::vector<Fd>> load_programs(const wire::Plan& plan, const std::vector<Map>& maps,
                                      Attachments& attachments, Run& run) {
  BOARDTAP_TRY(check_process_ids(run));
  std::vector<uint64_t> anchors;
  for (const std::string& anchor : plan.kernel.anchors) {
    const Result<uint64_t> address = anchor_address(anchor);
    BOARDTAP_TRY(address);
    anchors.push_back(*address);
  }
  Linker linker(maps, std::move(anchors), run);
  Loader loader(plan, linker, attachments);
  if (!has_unsound_jit(plan.kernel.is_stack_only)) BOARDTAP_TRY(loader.load_compiled());
  BOARDTAP_TRY(loader.load_interpreted());
  std::vector<Fd> programs = loader.take();
  const auto compiled = std::count_if(programs.begin(), programs.end(), is_jit_compiled);
  run.detail("loaded " + std::to_string(programs.size()) + " BPF programs, " +
             std::to_string(compiled) + " JIT-compiled");
  return programs;
}

}  // namespace boardtap::agent
