// Loops. Before Linux 5.3 no jump may go back, so a loop's body is repeated a few times and then
// makes a tail call to a program that starts at the loop's top. A hit may make 32 of those.
// So it is with a loop that has more branches than a newer verifier can follow.
#include "compile/bpf/emitter.h"
#include "compile/ir_build.h"

namespace boardtap::compile::bpf {
namespace {

constexpr uint32_t kTailCalls = 32;
// For the bodies of all of a handler's loops: where a program has 4,096, and where it has more.
constexpr size_t kRepeatedInstructions[] = {1200, 12000};

}  // namespace

void Emitter::loop(const Node& node) {
  const Label again = code_.label();
  code_.known().enter_loop();
  code_.bind(again);
  const size_t start = code_.size();
  const uint64_t before = branches_in_rounds_;
  statement(node.args[0]);
  code_.jump(again);
  // Nested loops share one count of rounds.
  branches_in_rounds_ = before + code_.branches_since(start) * node.number;
}

// The later rounds have a new stack, and find all else where the earlier ones left it.
void Emitter::begin_later_rounds(uint32_t map) {
  code_.bind(loop_starts_[map] = code_.label());
  code_.move(kContext, R1);
  find_scratch();
  if (layout_.plan.lanes > 1) {
    code_.load(R0, {kScratch, offsetof(wire::Counters, depth)}, 4);
    code_.alu(BPF_SUB, R0, 1);
    enter_lane();
  }
  if (layout_.plan.banks > 1) code_.load(kGate, kept_gate_);
}

void Emitter::chained_loop(const Node& node) {
  const uint32_t map = loop_maps_.at(&node);
  const Label top = code_.label();
  code_.known().enter_loop();
  code_.known().facts.reset(kHasDeltas).reset(kHasBounce);
  code_.jump(top);
  begin_later_rounds(map);
  code_.bind(top);

  // A loop that has another inside is not repeated, since each can have only one top.
  const bool nests =
      ir::any_of(node.args[0], [](const Node& part) { return part.op == ir::Op::Loop; });
  const size_t budget = kRepeatedInstructions[target_.facts.features.bounded_loops ? 1 : 0];
  const size_t start = code_.size();
  for (size_t rounds = 1;; rounds++) {
    statement(node.args[0]);
    const size_t with_another = (code_.size() - start) / rounds * (rounds + 1);
    if (nests || rounds * kTailCalls >= wire::kMaxCapturedRounds * loop_maps_.size() ||
        with_another > budget / loop_maps_.size()) {
      break;
    }
  }
  if (is_stack_only()) send_part();
  code_.move(R1, kContext);
  code_.relocated(R2, wire::Relocation::Kind::Map, map);
  code_.constant(R3, 0);
  code_.call(BPF_FUNC_tail_call);
  // It has had too many. The VM will miss the next round's values, and report that.
  statement(ir::make(ir::Op::Keep, ir::Type::Void));
  code_.jump(finished_);
}

}  // namespace boardtap::compile::bpf
