#include "compile/bpf/emitter.h"

#include <stdexcept>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "wire/plan/user_plan.h"

namespace boardtap::compile::bpf {

using wire::ItemKind;

// In the stop map. It is above every gate, as 0 is below all but the closed one.
constexpr int32_t kStopped = 127;
// What the agent may put before a program, to leave out other processes.
constexpr size_t kMaxGuardLength = 16;

Emitter::Emitter(const Handler& handler, const ir::Program& program, const Layout& layout,
                 const Target& target)
    : handler_(handler),
      program_(program),
      layout_(layout),
      target_(target),
      capacities_(handler.code, program.limits.string_size),
      record_space_(record_space()),
      record_{kScratch, static_cast<int32_t>(layout.record)},
      code_(!is_stack_only()),
      frame_(layout.record + sizeof(wire::RecordHeader) + record_space_,
             is_stack_only() || has_chained_loops()),
      catchers_{code_.label()},
      finished_(code_.label()),
      oversized_(code_.label()),
      own_(code_.label()),
      out_(code_.label()) {
  if (!has_chained_loops()) return;
  kept_gate_ = frame_.bytes(8);
  parts_ = frame_.bytes(8);
  if (target.facts.features.bounded_loops) iterations_ = frame_.word();
  uint32_t map = layout.loop_maps.at(handler.index);
  ir::for_each(handler.code.body, [&](const Node& node) {
    if (node.op == Op::Loop) loop_maps_[&node] = map++;
  });
}

void Emitter::run_handler() {
  begin();
  start_record();
  choose_cached_cells();
  allocate_locals();
  statement(handler_.code.body);
  const bool is_silent =
      !handler_.split && code_.available().record_size == sizeof(wire::RecordHeader);
  code_.jump(is_silent ? out_ : finished_);

  code_.bind(catchers_.front());
  report_failure(nullptr);
  code_.bind(finished_);
  if (sends_records()) send_record();
  code_.bind(out_);
  end();

  code_.bind(oversized_);
  count(offsetof(wire::Counters, oversized));
  code_.jump(out_);
  code_.bind(own_);
  count(offsetof(wire::Counters, own));
  code_.jump(out_);
}

std::vector<wire::BpfProgram> Emitter::run() {
  const Label start = code_.label();
  code_.bind(start);
  code_.move(kContext, R1);
  find_scratch();
  if (site().kprobe()) {
    const Address runs{kScratch, offsetof(wire::Counters, runs)};
    code_.load(R0, runs, 4);
    code_.alu32(BPF_ADD, R0, 1);
    code_.store(runs, R0, 4);
  }
  site().is_stub_trigger ? dispatch() : run_handler();

  if (scratch_size() > kMaxScratchSize) {
    throw PlacedFailure(place(), "the strings of this handler need more than a probe's 32 KB",
                        {"use fewer at once, or shorter ones with -DMAXSTRINGLEN"});
  }
  std::vector<wire::BpfProgram> programs;
  loop_starts_[0] = start;
  for (const auto& [map, label] : loop_starts_) {
    std::optional<wire::BpfProgram> program = code_.finish(label);
    // Kernels lifted this limit just before they allowed loops.
    const bool is_older = !target_.facts.features.bounded_loops;
    if (!program || (is_older && program->code.size() > BPF_MAXINSNS - kMaxGuardLength)) {
      throw PlacedFailure(place(),
                          std::string("this handler is too long for a BPF program") +
                              (is_older ? " before Linux 5.3" : ""),
                          {"divide it among several probes on the same point"});
    }
    program->handler = handler_.index;
    program->loop_map = map;
    programs.push_back(std::move(*program));
  }
  return programs;
}

void Emitter::begin() {
  if (layout_.plan.levels > 1) take_level();
  find_value(wire::kControlMap);
  code_.load(R1, {R0}, 1);
  if (layout_.plan.banks > 1) code_.move(kGate, R1);
  if (has_chained_loops()) {
    code_.store(kept_gate_, R1);
    code_.store(parts_, 0);
    start_counting_iterations();
  }
  if (!layout_.stoppable) return code_.jump_if(BPF_JEQ, R1, wire::kGateClosed, out_);
  // Where there is no lookup, R1 survives it.
  if (!target_.facts.features.map_values) code_.move(kCell, R1);
  find_value(wire::kStopMap);
  code_.load(R0, {R0}, 1);
  code_.jump_if(BPF_JGE, R0, target_.facts.features.map_values ? R1 : kCell, out_);
}

void Emitter::find_scratch() {
  if (!layout_.has_plain_scratch()) {
    find_value(wire::kScratchMap);
    return code_.move(kScratch, R0);
  }
  code_.relocated(kScratch, wire::Relocation::Kind::MapValue, wire::kScratchMap);
  if (target_.facts.cpus == 1) return;
  code_.call(BPF_FUNC_get_smp_processor_id);
  code_.jump_if(BPF_JGE, R0, static_cast<int32_t>(target_.facts.cpus), out_);
  code_.alu32(BPF_MOV, R1, R0);
  code_.alu32(BPF_LSH, R1, kScratchShift);
  code_.alu(BPF_ADD, kScratch, R1);
  code_.remember(kHasCpu, kCpu, R0);
}

// A handler that interrupts this one puts the depth back before this goes on, so it needs no lock.
// Where handlers are preempted, the depth is instead a bit for each level that is in use.
void Emitter::take_level() {
  const Address depth{kScratch, offsetof(wire::Counters, depth)};
  const Label free = code_.label();
  if (layout_.is_preempted) {
    for (uint32_t level = 0; level < layout_.plan.levels; level++) {
      code_.constant(R1, 1 << level);
      code_.atomic(BPF_OR | BPF_FETCH, depth, R1);
      code_.alu(BPF_AND, R1, 1 << level);
      code_.constant(R0, level);
      code_.jump_if(BPF_JEQ, R1, 0, free);
    }
  } else {
    code_.load(R0, depth, 4);
    code_.jump_if(BPF_JLT, R0, static_cast<int32_t>(layout_.plan.levels), free);
  }
  count(offsetof(wire::Counters, too_deep));
  code_.exit();
  code_.bind(free);
  if (!layout_.is_preempted) {
    code_.pointer(R1, {R0, 1});
    code_.store(depth, R1, 4);
  }
  enter_level();
}

// The level is in R0, and kScratch is that of the first.
void Emitter::enter_level() {
  code_.store(Frame::kLevel, R0);
  code_.store(Frame::kFirstScratch, kScratch);
  code_.unless(BPF_JEQ, R0, 0, [&] {
    code_.store(Frame::kArrayKey, R0, 4);
    look_up(wire::kScratchMap);
    code_.move(kScratch, R0);
  });
}

void Emitter::end() {
  if (layout_.plan.levels > 1) {
    code_.load(R0, Frame::kFirstScratch);
    code_.load(R1, Frame::kLevel);
    const Address depth{R0, offsetof(wire::Counters, depth)};
    if (layout_.is_preempted) {
      code_.constant(R2, 1);
      code_.alu(BPF_LSH, R2, R1);
      code_.atomic(BPF_XOR, depth, R2);
    } else {
      code_.store(depth, R1, 4);
    }
  }
  code_.exit();
}

void Emitter::allocate_locals() {
  std::vector<bool> used(handler_.code.locals.size());
  const bool loops = ir::contains(handler_.code.body, Op::Loop);
  ir::for_each(handler_.code.body, [&](const Node& node) {
    if (node.is(Op::Local, Op::SetLocal)) used[node.index] = true;
  });
  locals_.resize(used.size());
  // The verifier follows values only on the stack. It must follow the last local, which counts the
  // iterations of a loop. Following the others would have it try every path through all the
  // iterations.
  for (auto local = static_cast<uint32_t>(used.size()); local-- > 0;) {
    if (!used[local]) continue;
    if (handler_.code.locals[local] == Type::String) {
      locals_[local] = frame_.buffer(capacities_.of_local(local));
      clear(locals_[local], false);
    } else {
      const bool is_followed = !frame_.keeps_stack() && (!loops || local + 1 == used.size());
      locals_[local].at = is_followed ? frame_.word() : frame_.bytes(8);
      code_.store(locals_[local].at, 0);
      if (const auto fact = assignment_of(local)) code_.only_for(*fact);
    }
  }
}

// Leaves R0 pointing at the delta map's value for this bank and level, or at another's first.
void Emitter::find_value(wire::FixedMap map) {
  const bool plain_array = map == wire::kControlMap || map == wire::kStopMap;
  if (plain_array && target_.facts.features.map_values) {
    return code_.relocated(R0, wire::Relocation::Kind::MapValue, map);
  }
  const uint32_t levels = layout_.plan.levels;
  const wire::BpfMap& shape = layout_.plan.maps[map];
  if (shape.kind == wire::BpfMap::Kind::ArrayOfCpus) {
    code_.call(BPF_FUNC_get_smp_processor_id);
    if (shape.entries > 1) {
      code_.alu32(BPF_MUL, R0, static_cast<int32_t>(shape.entries));
      code_.alu32(BPF_ADD, R0, kGate);
      code_.alu32(BPF_SUB, R0, 1);
    }
    code_.store(Frame::kArrayKey, R0, 4);
  } else if (map == wire::kDeltaMap && layout_.plan.banks * levels > 1) {
    layout_.plan.banks > 1 ? code_.pointer(R1, {kGate, -1}) : code_.constant(R1, 0);
    if (levels > 1) {
      code_.alu(BPF_MUL, R1, static_cast<int32_t>(levels));
      code_.load(R0, Frame::kLevel);
      code_.alu(BPF_ADD, R1, R0);
    }
    code_.store(Frame::kArrayKey, R1, 4);
  } else {
    code_.store(Frame::kArrayKey, 0, 4);
  }
  look_up(map);
}

// By the key in Frame::kArrayKey.
void Emitter::look_up(wire::FixedMap map) {
  code_.relocated(R1, wire::Relocation::Kind::Map, map);
  code_.pointer(R2, Frame::kArrayKey);
  code_.call(BPF_FUNC_map_lookup_elem);
  code_.unless(BPF_JNE, R0, 0, [&] { code_.exit(); });
}

void Emitter::count(size_t counter) {
  const Address at{kScratch, static_cast<int32_t>(counter)};
  code_.load(R0, at);
  code_.alu(BPF_ADD, R0, 1);
  code_.store(at, R0);
}

void Emitter::request_stop() {
  leave_if_own();
  find_value(wire::kStopMap);
  code_.store({R0}, kStopped, 1);
}

void Emitter::fault(wire::FaultKind kind, wire::Place place) {
  code_.store(kFault + offsetof(wire::Fault, detail), R0);
  code_.store(kFault + offsetof(wire::Fault, place), static_cast<int32_t>(place), 4);
  code_.store(kFault + offsetof(wire::Fault, kind), static_cast<int32_t>(kind), 4);
  code_.jump(catchers_.back());
}

Emitter::Saved Emitter::save(const Node& node) {
  if (node.type == Type::String) return {string_temporary(node), true};
  const Address at = frame_.number();
  number(node);
  code_.store(at, R0);
  return {{at, 8}};
}

void Emitter::statement(const Node& node) {
  const auto temporaries = frame_.temporaries();
  switch (node.op) {
    case Op::Sequence:
      for (const Node& arg : node.args) statement(arg);
      return;
    case Op::If:
      return if_else(node.args[0], [&](size_t arm) { statement(node.args[arm]); });
    case Op::Block: {
      const Label end = blocks_[node.index] = code_.label();
      statement(node.args[0]);
      return code_.bind(end);
    }
    case Op::Leave:
      return code_.jump(blocks_.at(node.index));
    case Op::Loop:
      return has_chained_loops() ? chained_loop(node) : loop(node);
    case Op::Try:
      return try_catch(node);
    case Op::SetLocal:
      return set_local(node);
    case Op::Print:
      return print(node);
    case Op::Keep:
      return code_.store(record_ + offsetof(wire::RecordHeader, level), 1, 1);
    case Op::Capture:
      capture(node);
      return;
    default:
      if (writes_global(node)) return write_global(node);
      if (node.type == Type::Void) return act(node);
      save(node);
  }
}

void Emitter::if_else(const Node& test, const std::function<void(size_t)>& arm) {
  const Label otherwise = code_.label();
  const Label done = code_.label();
  branch(test, false, otherwise);
  arm(1);
  code_.jump(done);
  code_.bind(otherwise);
  arm(2);
  code_.bind(done);
}

void Emitter::set_local(const Node& node) {
  const Node& value = node.args[0];
  const Buffer local = locals_[node.index];
  if (value.type != Type::String) {
    number(value);
    if (const auto fact = assignment_of(node.index)) code_.available().facts.set(*fact);
    return code_.store(local.at, R0);
  }
  if (value.is(Op::String, Op::Intrinsic)) return string(value, local);
  // The old value must survive a read that fails half-way, and may be part of the new one.
  copy_string(local, string_temporary(value));
}

void Emitter::try_catch(const Node& node) {
  const Label handler = code_.label();
  const Label done = code_.label();
  catchers_.push_back(handler);
  statement(node.args[0]);
  catchers_.pop_back();
  code_.jump(done);
  code_.bind(handler);
  statement(node.args[1]);
  code_.bind(done);
}

void Emitter::act(const Node& node) {
  if (node.is(Intrinsic::Exit)) {
    request_stop();
    append(ItemKind::Exit, 0, nullptr);
  } else if (node.is(Intrinsic::Warn)) {
    const Saved message = save(node.args[0]);
    append(ItemKind::Warn, node.place, &message);
  } else if (!node.is(Intrinsic::Error)) {
    throw std::logic_error("placement left an operation that BPF cannot do");
  } else if (catchers_.size() == 1) {
    report_failure(&node);
  } else {
    if (!is_removable(node.args[0])) statement(node.args[0]);
    code_.jump(catchers_.back());
  }
}

}  // namespace boardtap::compile::bpf
