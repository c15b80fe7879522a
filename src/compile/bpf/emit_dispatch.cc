// The one program on a trigger of stubs. It goes on to the handler that the stub names, so that a
// hit costs the same however many sites there are.
#include "arch/host/code.h"
#include "compile/bpf/emitter.h"
#include "wire/plan/user_plan.h"

namespace boardtap::compile::bpf {

void Emitter::dispatch() {
  constexpr int32_t kCallNumber = wire::kStubCallRegister;
  constexpr int32_t kSelector = wire::kStubSelectorRegister;
  const auto word = static_cast<int32_t>(cpu().word_size);
  const int32_t size = (kSelector - kCallNumber + 1) * word;
  const Address copy{R10, Frame::kDeltas.offset - size};
  Address selector = copy + (size - word);
  if (site().is_uprobe()) {
    selector = {kContext, static_cast<int32_t>(site().user()->selector_register) * word + 4};
  } else {
    const auto argument =
        static_cast<int32_t>(arch::code_traits(target_.facts.cpu).stub_trigger_argument);
    initialize(copy, size);
    code_.load(R3, {kContext, argument * word}, word);
    code_.alu(BPF_ADD, R3, int32_t{kCallNumber * word});
    probe_read(copy, size);
    code_.load(R0, copy, 4);
    code_.jump_if(BPF_JNE, R0, static_cast<int32_t>(wire::kStubCall), out_);
  }

  // As wire::stub_token() has it.
  code_.relocated(R0, wire::Relocation::Kind::Startup, static_cast<uint32_t>(Intrinsic::AgentPid));
  code_.alu32(BPF_MUL, R0, static_cast<int32_t>(wire::kTokenFactor));
  code_.alu32(BPF_RSH, R0, 2);
  code_.alu32(BPF_OR, R0, 1);
  code_.load(R3, selector, 4);
  code_.alu32(BPF_SUB, R3, R0);
  code_.relocated(R2, wire::Relocation::Kind::Map, layout_.plan.stub_map);
  code_.move(R1, kContext);
  code_.call(BPF_FUNC_tail_call);
  code_.bind(out_);
  code_.exit();
}

}  // namespace boardtap::compile::bpf
