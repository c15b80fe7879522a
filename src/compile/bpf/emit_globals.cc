// Globals in maps. wire/plan/kernel_plan.h describes their cells.
#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "compile/bpf/arithmetic.h"
#include "compile/bpf/emitter.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"

namespace boardtap::compile::bpf {

using wire::SharedGlobal;
using wire::Sharing;

namespace {

bool is_fixed_for_hit(const Node& key) {
  return key.is(Op::Number, Op::String, Op::Frame) ||
         (key.args.empty() && (ir::has_purity(key, wire::Purity::Context) ||
                               ir::has_purity(key, wire::Purity::Startup)));
}

bool reads_fixed_entry(const Node& node) {
  return node.is(Op::Load, Op::Has) && !node.args.empty() &&
         std::ranges::all_of(node.args, is_fixed_for_hit);
}

// Both must read a fixed entry.
bool is_same_entry(const Node& a, const Node& b) {
  return a.index == b.index && std::ranges::equal(a.args, b.args, [](const auto& x, const auto& y) {
           return x.op == y.op && x.index == y.index && x.number == y.number && x.text == y.text;
         });
}

}  // namespace

// No other handler changes an entry that this one can read, so a lookup holds until this one does.
void Emitter::choose_cached_cells() {
  if (is_stack_only()) return;  // Its verifier cannot follow a pointer through two tests.
  std::vector<const Node*> seen;
  ir::for_each(handler_.code.body, [&](const Node& node) {
    if (!reads_fixed_entry(node) || cached_cells_.size() == kMaxCachedCells) return;
    const auto same = [&](const Node* other) { return is_same_entry(node, *other); };
    if (std::ranges::count_if(seen, same) == 1) cached_cells_.push_back({&node, frame_.word()});
    seen.push_back(&node);
  });
}

Address Emitter::make_key(const Node& node, const SharedGlobal& shared) {
  if (shared.key_sizes.empty()) return {};
  const uint32_t owner = accumulates(shared.sharing) ? layout_.owner_size : 0;
  const uint32_t gap = align8(owner) - owner;  // The script's keys stay aligned.
  const Address key = frame_.bytes(gap + layout_.plan.maps[shared.map].key_size) + gap;
  if (owner != 0) {
    context(Intrinsic::Cpu);
    code_.store(key, R0, 4);
    if (layout_.plan.levels > 1) {
      code_.load(R0, Frame::kLevel);
      code_.store(key + 2, R0, 2);
    }
  }
  Address part = key + owner;
  for (size_t i = 0; i < shared.key_sizes.size(); i++) {
    if (node.args[i].type == Type::String) {
      string(node.args[i], {part, shared.key_sizes[i]}, true);
    } else {
      number(node.args[i]);
      code_.store(part, R0, shared.key_sizes[i]);
    }
    part = part + shared.key_sizes[i];
  }
  return key;
}

void Emitter::map_call(bpf_func_id helper, const SharedGlobal& shared, Address key,
                       std::optional<Address> cell) {
  const bool is_new = helper == BPF_FUNC_map_update_elem && !cell;
  if (is_stack_only()) {
    const uint32_t key_size = layout_.plan.maps[shared.map].key_size;
    const Address bounced = Frame::kBounce + align8(key_size);
    const bool has_cell = helper == BPF_FUNC_map_update_elem;
    if (align8(key_size) + (has_cell ? shared.cell_size : 0) > Frame::kBounceSize) {
      throw PlacedFailure(place(), "an array with such large entries needs Linux 4.18");
    }
    use_bounce();
    to_stack(Frame::kBounce, std::exchange(key, Frame::kBounce), key_size);
    if (is_new) initialize(bounced, shared.cell_size);
    if (cell) to_stack(bounced, *cell, shared.cell_size);
    cell = bounced;
  } else if (is_new) {
    find_value(wire::kControlMap);
    cell = {R0, static_cast<int32_t>(layout_.zeros)};
  }
  if (helper == BPF_FUNC_map_update_elem) {
    code_.pointer(R3, cell.value());
    code_.constant(R4, is_new ? BPF_NOEXIST : BPF_ANY);
  }
  code_.relocated(R1, wire::Relocation::Kind::Map, shared.map);
  if (accumulates(shared.sharing) && layout_.plan.banks > 1) {
    code_.unless(BPF_JEQ, kGate, 1,
                 [&] { code_.relocated(R1, wire::Relocation::Kind::Map, shared.map + 1); });
  }
  code_.pointer(R2, key);
  code_.call(helper);
}

// If the key has a cell in a table, emits `on_cell` with R0 pointing at that, and goes to `done`.
void Emitter::use_table(const SharedGlobal& shared, Address key, Label done,
                        const std::function<void()>& on_cell) {
  if (shared.offset == 0) return;
  code_.load(R1, key, 4);
  code_.unless(BPF_JGE, R1, wire::kTableThreads, [&] {
    code_.alu32(BPF_LSH, R1, std::countr_zero(wire::kTableCellSize));
    code_.relocated(R0, wire::Relocation::Kind::MapValue, shared.offset);
    code_.alu(BPF_ADD, R0, R1);
    on_cell();
    code_.jump(done);
  });
}

// Leaves R0 pointing at its cell, or 0.
void Emitter::look_up_entry(const Node& node) {
  const SharedGlobal& shared = layout_.of(node.index);
  const auto kept = std::ranges::find_if(cached_cells_, [&](const CachedCell& cell) {
    return reads_fixed_entry(node) && is_same_entry(node, *cell.access);
  });
  const auto fact = static_cast<Fact>(kHasCell + (kept - cached_cells_.begin()));
  if (kept != cached_cells_.end() && code_.recall(fact)) {
    code_.load(R0, kept->pointer);
  } else {
    const Address key = make_key(node, shared);
    const Label done = code_.label();
    use_table(shared, key, done, [&] {
      code_.load(R1, {R0, wire::kCellCreated}, 4);
      code_.jump_if(BPF_JNE, R1, 0, done);
      code_.constant(R0, 0);
    });
    map_call(BPF_FUNC_map_lookup_elem, shared, key);
    code_.bind(done);
    if (kept != cached_cells_.end()) code_.remember(fact, kept->pointer, R0);
  }
}

// Emits `found` with the address of the value, which is from R0, and `missing` for no entry.
void Emitter::read_cell(const Node& node, const std::function<void(Address)>& found,
                        const std::function<void()>& missing) {
  const SharedGlobal& shared = layout_.of(node.index);
  const Label absent = code_.label();
  const Label done = code_.label();
  Address cell{R0};
  if (shared.key_sizes.empty()) {
    find_value(wire::kControlMap);
    cell = cell + shared.offset;
  } else {
    look_up_entry(node);
    code_.jump_if(BPF_JEQ, R0, 0, absent);
  }
  found(cell + wire::kCellValue);
  code_.jump(done);
  code_.bind(absent);
  missing();
  code_.bind(done);
}

void Emitter::array_full(const Node& node) {
  code_.constant(R0, node.index);
  fault(wire::FaultKind::ArrayFull, node.place);
}

// For writing: gives the cell, and makes an entry for it if need be. The address may be from R0.
Address Emitter::claim_cell(const Node& node, const SharedGlobal& shared, Address key) {
  const auto offset = static_cast<int32_t>(shared.offset);
  if (shared.key_sizes.empty()) {
    if (layout_.plan.delta_map == wire::kScratchMap) return {kScratch, offset};
    if (code_.recall(kHasDeltas)) {
      code_.load(R0, Frame::kDeltas);
    } else {
      find_value(wire::kDeltaMap);
      code_.remember(kHasDeltas, Frame::kDeltas, R0);
    }
    return {R0, offset};
  }
  const Label done = code_.label();
  use_table(shared, key, done, [&] { code_.store({R0, wire::kCellCreated}, 1, 4); });
  map_call(BPF_FUNC_map_lookup_elem, shared, key);
  code_.jump_if(BPF_JNE, R0, 0, done);

  map_call(BPF_FUNC_map_update_elem, shared, key);
  map_call(BPF_FUNC_map_lookup_elem, shared, key);
  code_.unless(BPF_JNE, R0, 0, [&] { array_full(node); });
  if (layout_.iterated.contains(node.index)) {
    code_.move(kCell, R0);
    code_.call(BPF_FUNC_ktime_get_ns);
    code_.store({kCell, wire::kCellCreated}, R0);
    code_.move(R0, kCell);
  }
  code_.bind(done);
  return {R0};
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
  forget_cells(node.index);
  const Label stored = code_.label();
  use_table(shared, key, stored, [&] {
    copy_words({R0, wire::kCellValue}, cell + wire::kCellValue, 8);
    code_.store({R0, wire::kCellCreated}, 1, 4);
  });
  map_call(BPF_FUNC_map_update_elem, shared, key, cell);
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
    if (arg.is(Intrinsic::Cpu)) return;
    if (arg.is(Intrinsic::Tid)) thread = key;
    key = key + shared.key_sizes[i];
  }
  if (!thread || target_.facts.cpus == 1) return;
  code_.load(R0, *thread, 4);
  code_.unless(BPF_JNE, R0, 0, [&] { count(offsetof(wire::Counters, idle)); });
}

void Emitter::write_global(const Node& node) {
  // The script never sees the arrays of @entry, and a return must find what its entry left there.
  if (program_.globals[node.index].origin == wire::Global::Origin::Script) leave_if_own();
  if (!write_by_key_length(node)) write_entry(node, layout_.of(node.index));
}

// Computes the long keys first, and uses the array's map for short ones if they all fit there.
// False if it has no such map, or the other keys must be computed before those.
bool Emitter::write_by_key_length(const Node& node) {
  const SharedGlobal& full = layout_.of(node.index);
  const SharedGlobal* brief = layout_.with_short_keys(node.index);
  if (brief == nullptr) return false;
  const std::vector<uint32_t> assigned = assigned_locals(node, program_);
  std::vector<size_t> long_keys;
  for (size_t i = 0; i < full.key_sizes.size(); i++) {
    const Node& key = node.args[i];
    if (full.key_sizes[i] != brief->key_sizes[i]) {
      long_keys.push_back(i);
    } else if (!is_fixed_for_hit(key) &&
               (key.op != Op::Local || std::ranges::count(assigned, key.index) > 0)) {
      return false;
    }
  }
  Node change = node;
  const size_t first = locals_.size();
  for (const size_t i : long_keys) {
    const Buffer text = frame_.buffer(full.key_sizes[i]);
    clear({text.at, kShortKey}, true);
    string(node.args[i], text);
    change.args[i] = ir::local(static_cast<uint32_t>(locals_.size()), Type::String);
    locals_.push_back(text);
  }
  const Label is_long = code_.label();
  const Label done = code_.label();
  const std::vector<Buffer> whole = locals_;
  for (Buffer& text : std::span(locals_).subspan(first)) {
    code_.load(R0, text.at + (kShortKey - 1), 1);
    code_.jump_if(BPF_JNE, R0, 0, is_long);
    text.capacity = kShortKey;
  }
  write_entry(change, *brief);
  code_.jump(done);
  code_.bind(is_long);
  locals_ = whole;
  write_entry(change, full);
  code_.bind(done);
  locals_.resize(first);
  return true;
}

void Emitter::write_entry(const Node& node, const SharedGlobal& shared) {
  const auto temporaries = frame_.temporaries();
  const Address key = make_key(node, shared);
  if (node.op == Op::Delete) {
    forget_cells(node.index);
    const Label done = code_.label();
    use_table(shared, key, done, [&] {
      code_.store({R0, wire::kCellCreated}, 0, 4);
      code_.store({R0, wire::kCellValue}, 0);
    });
    map_call(BPF_FUNC_map_delete_elem, shared, key);
    return code_.bind(done);
  }
  if (shared.sharing == Sharing::Thread) {
    note_idle_thread(node, shared, key);
    if (node.op == Op::Store && !layout_.iterated.contains(node.index)) {
      return replace_entry(node, shared, key);
    }
  }

  if (node.op == Op::Increase) return increase(node, shared, key);

  const Saved value = save(node.args.back());
  forget_cells(node.index);
  Address cell = claim_cell(node, shared, key);
  if (cell.base == R0) {
    code_.move(kCell, R0);
    cell.base = kCell;
  }
  if (node.op == Op::Sample) return sample(cell, value.buffer.at, program_.globals[node.index]);
  Address to = cell + wire::kCellValue;
  if (shared.sharing == Sharing::Latest) {
    now();
    code_.store(cell + wire::kCellWritten, R0);
    to = cell + wire::kCellLatest;
  }
  if (value.is_text) return copy_string({to, program_.limits.string_size}, value.buffer);
  code_.load(R0, value.buffer.at);
  code_.store(to, R0);
}

void Emitter::increase(const Node& node, const SharedGlobal& shared, Address key) {
  const Node& amount = node.args.back();
  const std::optional<Saved> saved = is_simple(amount) ? std::nullopt : std::optional(save(amount));
  forget_cells(node.index);
  const Address total = claim_cell(node, shared, key) + wire::kCellValue;
  code_.load(R1, total);
  if (amount.op == Op::Number && fits_immediate(amount.number)) {
    code_.alu(BPF_ADD, R1, static_cast<int32_t>(amount.number));
  } else {
    saved ? code_.load(R2, saved->buffer.at) : simple(amount, R2);
    code_.alu(BPF_ADD, R1, R2);
  }
  code_.store(total, R1);
}

// After the last of the change's arguments, which may look the entry up again.
void Emitter::forget_cells(uint32_t global) {
  for (uint32_t i = 0; i < cached_cells_.size(); i++) {
    if (cached_cells_[i].access->index == global) code_.available().facts.reset(kHasCell + i);
  }
}

void Emitter::sample(Address cell, Address value, const wire::Global& global) {
  const auto add = [&](Address to, auto amount) {
    code_.load(R1, to);
    code_.alu(BPF_ADD, R1, amount);
    code_.store(to, R1);
  };
  if (cell.base != kScratch) code_.load(R0, value);  // Otherwise finding the cell took no code.
  add(cell + wire::kCellSum, R0);
  add(cell + wire::kCellCount, 1);

  code_.unless(BPF_JNE, R1, 1, [&] {
    code_.store(cell + wire::kCellMin, R0);
    code_.store(cell + wire::kCellMax, R0);
  });
  for (const uint32_t extreme : {wire::kCellMin, wire::kCellMax}) {
    code_.load(R1, cell + extreme);
    code_.unless(extreme == wire::kCellMin ? BPF_JSGE : BPF_JSLE, R0, R1,
                 [&] { code_.store(cell + extreme, R0); });
  }

  int32_t buckets = (cell + wire::kCellBuckets).offset;
  for (const wire::Histogram& histogram : global.histograms) {
    const auto count = static_cast<int32_t>(bucket_count(histogram));
    const Address bucket = frame_.bytes(8);
    const Label done = code_.label();
    if (&histogram != global.histograms.data()) code_.load(R0, value);
    find_bucket(code_, target_.facts, histogram);
    // Through scratch memory, the verifier forgets which of many paths gave the bucket.
    code_.store(bucket, R0, 4);
    code_.load(R0, bucket, 4);
    if (is_stack_only()) {
      count_in_bucket({cell.base, buckets}, 0, count, done);
    } else {
      if (std::has_single_bit(bucket_count(histogram))) {
        code_.alu32(BPF_AND, R0, count - 1);
      } else {
        code_.jump_if(BPF_JGE, R0, count, done);
      }
      code_.alu32(BPF_LSH, R0, 3);
      code_.alu(BPF_ADD, R0, cell.base);
      add({R0, buckets}, 1);
    }
    code_.bind(done);
    buckets += 8 * count;
  }
}

}  // namespace boardtap::compile::bpf
