// Globals in maps. wire/kernel_plan.h describes their cells.
#include "compile/bpf/arithmetic.h"
#include "compile/bpf/emitter.h"
#include "compile/ir_build.h"

namespace boardtap::compile::bpf {

using ir::Op;
using ir::Type;
using wire::SharedGlobal;
using wire::Sharing;

Address Emitter::make_key(const Node& node, const SharedGlobal& shared) {
  if (shared.key_sizes.empty()) return {};
  const Address key = frame_.bytes(layout_.plan.maps[shared.map].key_size);
  Address part = key;
  if (accumulates(shared.sharing)) {
    context(wire::Intrinsic::Cpu);
    code_.store(part, R0);
    if (layout_.plan.lanes > 1) {
      code_.load(R0, Frame::kLane);
      code_.store(part + 4, R0, 4);
    }
    part = part + wire::kCpuKeySize;
  }
  for (size_t i = 0; i < shared.key_sizes.size(); i++) {
    if (node.args[i].type == Type::String) {
      string(node.args[i], {part, shared.key_sizes[i]}, true);
    } else {
      number(node.args[i]);
      code_.store(part, R0);
    }
    part = part + shared.key_sizes[i];
  }
  return key;
}

// Sets only R1 and R2, so that further arguments can be in place already.
void Emitter::map_call(bpf_func_id helper, const SharedGlobal& shared, Address key) {
  code_.relocated(R1, wire::Relocation::Kind::Map, shared.map);
  if (accumulates(shared.sharing) && layout_.plan.banks > 1) {
    const Label chosen = code_.label();
    code_.jump_if(BPF_JEQ, kGate, 1, chosen);
    code_.relocated(R1, wire::Relocation::Kind::Map, shared.map + 1);
    code_.bind(chosen);
  }
  code_.pointer(R2, key);
  code_.call(helper);
}

// For reading: leaves R0 pointing at the cell.
void Emitter::find_cell(const Node& node, Label missing) {
  const SharedGlobal& shared = layout_.of(node.index);
  if (shared.key_sizes.empty()) {
    find_value(wire::kControlMap);
    return code_.alu(BPF_ADD, R0, static_cast<int32_t>(shared.offset));
  }
  map_call(BPF_FUNC_map_lookup_elem, shared, make_key(node, shared));
  code_.jump_if(BPF_JEQ, R0, 0, missing);
}

void Emitter::load_number(const Node& node) {
  const Label missing = code_.label();
  const Label done = code_.label();
  find_cell(node, missing);
  node.op == Op::Has ? code_.constant(R0, 1) : code_.load(R0, {R0, wire::kCellValue});
  code_.jump(done);
  code_.bind(missing);
  code_.constant(R0, 0);
  code_.bind(done);
}

void Emitter::load_string(const Node& node, Buffer into, bool padded) {
  const Label missing = code_.label();
  const Label done = code_.label();
  find_cell(node, missing);
  copy_string(into, {{R0, wire::kCellValue}, program_.limits.string_size}, padded);
  code_.jump(done);
  code_.bind(missing);
  clear(into, padded);
  code_.bind(done);
}

void Emitter::array_full(const Node& node) {
  code_.constant(R0, node.index);
  fault(wire::FaultKind::ArrayFull, node.place);
}

// For writing: points kCell at the cell, and makes an entry for it if need be.
void Emitter::claim_cell(const Node& node, const SharedGlobal& shared, Address key) {
  if (shared.key_sizes.empty()) {
    find_value(wire::kDeltaMap);
    return code_.pointer(kCell, {R0, static_cast<int32_t>(shared.offset)});
  }
  const Label done = code_.label();
  const Label made = code_.label();
  map_call(BPF_FUNC_map_lookup_elem, shared, key);
  code_.move(kCell, R0);
  code_.jump_if(BPF_JNE, kCell, 0, done);

  find_value(wire::kControlMap);
  code_.pointer(R3, {R0, static_cast<int32_t>(layout_.zeros)});
  code_.constant(R4, BPF_NOEXIST);
  map_call(BPF_FUNC_map_update_elem, shared, key);
  map_call(BPF_FUNC_map_lookup_elem, shared, key);
  code_.move(kCell, R0);
  code_.jump_if(BPF_JNE, kCell, 0, made);
  array_full(node);
  code_.bind(made);
  if (layout_.walked.contains(node.index)) {
    code_.call(BPF_FUNC_ktime_get_ns);
    code_.store({kCell, wire::kCellCreated}, R0);
  }
  code_.bind(done);
}

// One map operation, where nothing else in the cell matters.
void Emitter::replace_entry(const Node& node, const SharedGlobal& shared, Address key) {
  const Address cell = frame_.bytes(shared.cell_size);
  const Node& value = node.args.back();
  if (value.type == Type::String) {
    string(value, {cell + wire::kCellValue, program_.limits.string_size});
  } else {
    number(value);
    code_.store(cell + wire::kCellValue, R0);
  }
  const Label stored = code_.label();
  code_.pointer(R3, cell);
  code_.constant(R4, BPF_ANY);
  map_call(BPF_FUNC_map_update_elem, shared, key);
  code_.alu32(BPF_MOV, R0, R0);
  code_.jump_if(BPF_JEQ, R0, 0, stored);
  array_full(node);
  code_.bind(stored);
}

// Every idle CPU is thread 0, so there the entries of a thread-keyed array are shared after all.
void Emitter::note_idle_thread(const Node& node, const SharedGlobal& shared, Address key) {
  std::optional<Address> thread;
  for (size_t i = 0; i < shared.key_sizes.size(); i++) {
    const Node& arg = node.args[i];
    if (arg.op == Op::Frame) return;  // Each has a stack of its own.
    if (ir::is_intrinsic(arg, wire::Intrinsic::Cpu)) return;
    if (ir::is_intrinsic(arg, wire::Intrinsic::Tid)) thread = key;
    key = key + shared.key_sizes[i];
  }
  if (!thread || target_.facts.cpus == 1) return;
  const Label busy = code_.label();
  code_.load(R0, *thread, 4);
  code_.jump_if(BPF_JNE, R0, 0, busy);
  count(offsetof(wire::Counters, idle));
  code_.bind(busy);
}

void Emitter::write_global(const Node& node) {
  const SharedGlobal& shared = layout_.of(node.index);
  if (accumulates(shared.sharing)) leave_if_own();
  const Address key = make_key(node, shared);
  if (node.op == Op::Delete) return map_call(BPF_FUNC_map_delete_elem, shared, key);
  if (shared.sharing == Sharing::Thread) {
    note_idle_thread(node, shared, key);
    if (node.op == Op::Store && !layout_.walked.contains(node.index)) {
      return replace_entry(node, shared, key);
    }
  }

  const Saved value = save(node.args.back());
  claim_cell(node, shared, key);
  if (node.op == Op::Sample) return sample(value.buffer.at, program_.globals[node.index]);
  Address to{kCell, wire::kCellValue};
  if (shared.sharing == Sharing::Latest) {
    now();
    code_.store({kCell, wire::kCellWritten}, R0);
    to.offset = wire::kCellLatest;
  }
  if (value.is_text) return copy_string({to, program_.limits.string_size}, value.buffer);
  code_.load(R0, value.buffer.at);
  if (node.op == Op::Increase) {
    code_.load(R1, to);
    code_.alu(BPF_ADD, R0, R1);
  }
  code_.store(to, R0);
}

void Emitter::sample(Address value, const wire::Global& global) {
  const auto add = [&](Address to, auto amount) {
    code_.load(R1, to);
    code_.alu(BPF_ADD, R1, amount);
    code_.store(to, R1);
  };
  code_.load(R0, value);
  add({kCell, wire::kCellSum}, R0);
  add({kCell, wire::kCellCount}, 1);

  const Label later = code_.label();
  code_.jump_if(BPF_JNE, R1, 1, later);
  code_.store({kCell, wire::kCellMin}, R0);
  code_.store({kCell, wire::kCellMax}, R0);
  code_.bind(later);
  for (const uint32_t extreme : {wire::kCellMin, wire::kCellMax}) {
    const Address at{kCell, static_cast<int32_t>(extreme)};
    const Label stands = code_.label();
    code_.load(R1, at);
    code_.jump_if(extreme == wire::kCellMin ? BPF_JSGE : BPF_JSLE, R0, R1, stands);
    code_.store(at, R0);
    code_.bind(stands);
  }

  int32_t buckets = wire::kCellBuckets;
  for (const wire::Histogram& histogram : global.histograms) {
    const auto count = static_cast<int32_t>(bucket_count(histogram));
    const Address bucket = frame_.bytes(8);
    const Label done = code_.label();
    code_.load(R0, value);
    find_bucket(code_, target_.facts, histogram);
    // Through scratch memory, the verifier forgets which of many paths gave the bucket.
    code_.store(bucket, R0, 4);
    code_.load(R0, bucket, 4);
    code_.jump_if(BPF_JGE, R0, count, done);
    code_.alu(BPF_LSH, R0, 3);
    code_.alu(BPF_ADD, R0, kCell);
    add({R0, buckets}, 1);
    code_.bind(done);
    buckets += 8 * count;
  }
}

}  // namespace boardtap::compile::bpf
