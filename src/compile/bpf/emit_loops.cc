// Loops. Before Linux 5.3 no jump may go back, so a loop's body is repeated a few times and then
// makes a tail call to a program that starts at the loop's top. A hit may make 32 of those.
// A loop with more branches than a newer verifier can follow makes a few iterations between such
// calls.
#include "compile/bpf/emitter.h"
#include "compile/ir/build.h"

namespace boardtap::compile::bpf {
namespace {

constexpr uint32_t kTailCalls = 32;
// For the bodies of all of a handler's loops: where a program has 4,096, and where it has more.
constexpr size_t kRepeatedInstructions[] = {1200, 12000};
// The verifier follows each later loop again for each count of the iterations before it.
constexpr size_t kMaxCountedLoops = 2;

}  // namespace

void Emitter::loop(const Node& node) {
  const Label again = code_.label();
  code_.available().enter_loop();
  code_.bind(again);
  const size_t start = code_.size();
  const uint64_t before = branches_in_iterations_;
  statement(node.args[0]);
  code_.jump(again);
  // Nested loops share one count of iterations.
  branches_in_iterations_ = before + code_.branches_since(start) * node.number;
}

// The verifier follows a number that a register has put on the stack.
void Emitter::start_counting_iterations() {
  if (!target_.facts.features.bounded_loops) return;
  code_.constant(R0, 0);
  code_.store(iterations_, R0);
}

// Levels are given up in any order, so it looks for the one that has this hit's context, which no
// other hit in progress has.
void Emitter::find_held_level() {
  const auto holder = static_cast<int32_t>(layout_.level_holder);
  const Label found = code_.label();
  for (uint32_t level = 0; level < layout_.plan.levels; level++) {
    code_.store(Frame::kArrayKey, static_cast<int32_t>(level), 4);
    look_up(wire::kScratchMap);
    code_.load(R1, {R0, holder});
    code_.constant(R0, level);
    code_.jump_if(BPF_JEQ, R1, kContext, found);
  }
  code_.exit();
  code_.bind(found);
  enter_level();
  code_.store({kScratch, holder}, 0);
}

// The later iterations have a new stack, and find all else where the earlier ones left it.
void Emitter::begin_later_iterations(uint32_t map) {
  code_.bind(loop_starts_[map] = code_.label());
  code_.move(kContext, R1);
  find_scratch();
  if (layout_.is_preempted) {
    find_held_level();
  } else if (layout_.plan.levels > 1) {
    code_.load(R0, {kScratch, offsetof(wire::Counters, depth)}, 4);
    code_.alu(BPF_SUB, R0, 1);
    enter_level();
  }
  if (layout_.plan.banks > 1) code_.load(kGate, kept_gate_);
  start_counting_iterations();
}

void Emitter::repeat_body(const Node& node) {
  // A loop that has another inside is not repeated, since each can have only one top.
  const bool nests = ir::contains(node.args[0], Op::Loop);
  const size_t budget = kRepeatedInstructions[target_.facts.features.bounded_loops ? 1 : 0];
  const size_t start = code_.size();
  for (size_t iterations = 1;; iterations++) {
    statement(node.args[0]);
    const size_t with_another = (code_.size() - start) / iterations * (iterations + 1);
    if (nests || iterations * kTailCalls >= wire::kMaxCapturedIterations * loop_maps_.size() ||
        with_another > budget / loop_maps_.size()) {
      return;
    }
  }
}

// All of a handler's loops share the count, as they share the tail calls.
void Emitter::loop_for_a_while(const Node& node, Label top) {
  const size_t start = code_.size();
  statement(node.args[0]);
  const uint64_t wanted = (wire::kMaxCapturedIterations / kTailCalls + 1) * loop_maps_.size();
  const uint64_t most = std::min(wanted, kMaxBranches / (code_.branches_since(start) + 1));
  code_.load(R0, iterations_);
  code_.alu(BPF_ADD, R0, 1);
  code_.store(iterations_, R0);
  code_.jump_if(BPF_JLT, R0, static_cast<int32_t>(most), top);
}

void Emitter::chained_loop(const Node& node) {
  const uint32_t map = loop_maps_.at(&node);
  const Label top = code_.label();
  code_.available().enter_loop();
  code_.available().facts.reset(kHasDeltas).reset(kHasBounce);
  code_.jump(top);
  begin_later_iterations(map);
  code_.bind(top);

  const bool counts = target_.facts.features.bounded_loops && loop_maps_.size() <= kMaxCountedLoops;
  counts ? loop_for_a_while(node, top) : repeat_body(node);
  if (is_stack_only()) send_part();
  const Address holder{kScratch, static_cast<int32_t>(layout_.level_holder)};
  if (layout_.is_preempted) code_.store(holder, kContext);
  code_.move(R1, kContext);
  code_.relocated(R2, wire::Relocation::Kind::Map, map);
  code_.constant(R3, 0);
  code_.call(BPF_FUNC_tail_call);
  if (layout_.is_preempted) code_.store(holder, 0);
  // It has had too many. The VM will miss the next iteration's values, and report that.
  statement(ir::make(Op::Keep, Type::Void));
  code_.jump(finished_);
}

}  // namespace boardtap::compile::bpf
