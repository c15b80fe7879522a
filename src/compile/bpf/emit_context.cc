// The context of a hit. Each helper is called at most once on a path, and only where it is needed.
#include <algorithm>
#include <stdexcept>

#include "compile/bpf/emitter.h"
#include "compile/ir/build.h"

namespace boardtap::compile::bpf {

void Emitter::context(Intrinsic which) {
  switch (which) {
    case Intrinsic::Pid:
    case Intrinsic::Tid:
      return half_of(BPF_FUNC_get_current_pid_tgid, kHasIds, kIds, which == Intrinsic::Pid);
    case Intrinsic::Uid:
    case Intrinsic::Gid:
      return half_of(BPF_FUNC_get_current_uid_gid, kHasUsers, kUsers, which == Intrinsic::Gid);
    case Intrinsic::Cpu:
      if (target_.facts.cpus == 1) return code_.constant(R0, 0);
      return half_of(BPF_FUNC_get_smp_processor_id, kHasCpu, kCpu, false);
    case Intrinsic::Now:
      return now();
    case Intrinsic::BootTime:
      return clock_offset();
    default:
      throw std::logic_error("placement left an intrinsic that BPF does not have");
  }
}

void Emitter::half_of(bpf_func_id helper, Fact fact, Address kept, bool upper) {
  if (code_.recall(fact)) return code_.load(R0, kept + (upper ? 4 : 0), 4);
  code_.call(helper);
  code_.remember(fact, kept, R0);
  upper ? code_.alu(BPF_RSH, R0, 32) : code_.alu32(BPF_MOV, R0, R0);
}

// A hit has one time, taken when it is first needed, so that its record sorts by what it printed.
void Emitter::now() {
  const Address time = record_ + offsetof(wire::RecordHeader, time);
  if (code_.available().facts[kHasTime]) return code_.load(R0, time);
  const Label taken = code_.label();
  if (!code_.available().facts[kHasNoTime]) {
    code_.need(kHasNoTime);
    code_.load(R0, time);
    code_.jump_if(BPF_JNE, R0, 0, taken);
  }
  code_.call(BPF_FUNC_ktime_get_ns);
  code_.store(time, R0);
  code_.bind(taken);
  code_.available().facts.set(kHasTime).reset(kHasNoTime);
}

void Emitter::clock_offset() {
  const Label second = code_.label();
  const Label done = code_.label();
  find_value(wire::kControlMap);
  code_.load(R1, {R0, wire::kClockChoiceAt}, 1);
  code_.jump_if(BPF_JNE, R1, 0, second);
  code_.load(R0, {R0, wire::kClockOffsetsAt});
  code_.jump(done);
  code_.bind(second);
  code_.load(R0, {R0, wire::kClockOffsetsAt + 8});
  code_.bind(done);
}

void Emitter::fetch_name(Buffer into, bool padded) {
  // Some kernels do not pad the name.
  clear(into, padded);
  const uint32_t size = std::min({into.capacity, kNameSize, program_.limits.string_size});
  initialize(Frame::kBounce, kNameSize);
  code_.pointer(R1, is_stack_only() ? Frame::kBounce : into.at);
  code_.constant(R2, size);
  code_.call(BPF_FUNC_get_current_comm);
  if (!is_stack_only()) return;
  // The first versions of the helper copy what lies after the NUL too, or no NUL at all.
  const Label ended = code_.label();
  code_.constant(kCell, size - 1);
  take_text(into.at, Frame::kBounce, size, 0, ended);
  code_.bind(ended);
}

Buffer Emitter::kept_name() {
  const Buffer name{kName, std::min(kNameSize, program_.limits.string_size)};
  if (!code_.recall(kHasName)) fetch_name(name, true);
  code_.available().facts.set(kHasName);
  return name;
}

void Emitter::name(Buffer into, bool padded) {
  size_t uses = handler_.context.count(Intrinsic::Execname);
  ir::for_each(handler_.code.body, [&](const Node& node) { uses += node.is(Intrinsic::Execname); });
  uses > 1 ? copy_string(into, kept_name(), padded) : fetch_name(into, padded);
}

// This comes before each thing that would show, so a hit that the handler filters out is spared it.
void Emitter::leave_if_own() {
  if (!site().skips_own || code_.available().facts[kIsNotOwn]) return;
  context(Intrinsic::Pid);
  for (uint32_t i = 0; i < wire::kOwnProcesses; i++) {
    code_.relocated(R1, wire::Relocation::Kind::OwnProcess, i);
    code_.jump_if(BPF_JEQ, R0, R1, own_);
  }
  code_.available().facts.set(kIsNotOwn);
}

}  // namespace boardtap::compile::bpf
