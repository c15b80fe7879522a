// Building and sending the record of a hit, as wire/runtime/record.h describes it.
#include <algorithm>
#include <cerrno>
#include <utility>

#include "compile/bpf/emitter.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"

namespace boardtap::compile::bpf {
namespace {

using wire::ItemHeader;
using wire::ItemKind;
using wire::RecordHeader;

constexpr uint32_t kMaxRecordSpace = 16384;
constexpr uint32_t kHeaderSize = sizeof(RecordHeader);
constexpr uint32_t kItemSize = sizeof(ItemHeader);
constexpr uint32_t kFaultSize = sizeof(wire::Fault);

// The record itself says when and where it was made.
bool comes_with_record(Intrinsic which) {
  return which == Intrinsic::Now || which == Intrinsic::Cpu;
}

}  // namespace

// Enough for every item that the handler could append, up to a limit.
uint32_t Emitter::record_space() const {
  const uint32_t bare = kItemSize + (is_stack_only() ? sizeof(wire::ItemLink) : 0);
  const auto item = [&](const Node& value) {
    return bare + (value.type == Type::String ? align8(capacities_.of(value)) : 8);
  };
  const auto space = [&](const auto& self, const Node& node) -> uint64_t {
    uint64_t total = 0;
    const bool appends = node.op == Op::Print || (node.op == Op::Intrinsic && has_effect(node));
    for (const Node& arg : node.args) total += self(self, arg) + (appends ? item(arg) : 0);
    if (appends) total += bare;
    if (node.op == Op::Print && binary_format(node))
      total += (bare + 8) * (node.args.size() + 1) + align8(program_.formats[node.index].size());
    if (node.op == Op::Capture) total += std::max(item(node), bare + kFaultSize);
    if (node.op == Op::Loop) total *= wire::kMaxCapturedIterations;
    return std::min<uint64_t>(total, kMaxRecordSpace);
  };
  uint64_t total = space(space, handler_.code.body);
  if (handler_.split) {
    if (total == 0 && !ir::contains(handler_.code.body, Op::Keep)) return 0;
    total += bare;
    for (const Intrinsic which : handler_.context) {
      total += which == Intrinsic::Stack ? kItemSize + stack_size() : item(ir::intrinsic(which));
    }
  } else if (ir::any_of(handler_.code.body, may_fail)) {
    total += bare + kFaultSize;
  }
  // The code that reports a failure has its place even where no failure can lead to it.
  if (is_stack_only() && total != 0) total += bare + kFaultSize;
  return static_cast<uint32_t>(total);
}

void Emitter::start_record() {
  code_.store(record_ + offsetof(RecordHeader, time), 0);
  code_.only_for(kHasNoTime);
  code_.available().facts.set(kHasNoTime);
  // This also clears `gate` and `level`.
  if (sends_records()) code_.store(size_field(), kHeaderSize, 4);
  code_.available().record_size = kHeaderSize;
}

Address Emitter::find_room(uint32_t most) {
  const int64_t last_start = int64_t{kHeaderSize} + record_space_ - kItemSize - align8(most);
  const std::optional<uint32_t> start = code_.available().record_size;
  if (last_start < start.value_or(kHeaderSize)) code_.jump(oversized_);
  if (start) return record_ + *start;
  code_.load(R0, size_field(), 2);
  code_.alu(BPF_AND, R0, 0xfff8);
  code_.jump_if(BPF_JGT, R0, static_cast<int32_t>(last_start), oversized_);
  code_.pointer(kCell, record_);
  code_.alu(BPF_ADD, kCell, R0);
  return {kCell};
}

// Gives a new item that has room for `most` bytes.
Address Emitter::open_item(ItemKind kind, uint32_t id, uint32_t most, bool is_text) {
  const Address item = is_stack_only() ? open_placed_item(most) : find_room(most);
  const uint32_t head =
      static_cast<uint32_t>(kind) | (is_text ? wire::kItemIsText : 0) | most << 16;
  code_.store(item, static_cast<int32_t>(head), 4);
  code_.store(item + offsetof(ItemHeader, id), static_cast<int32_t>(id), 4);
  return item;
}

// By that many bytes, or else by R0.
void Emitter::grow_record(std::optional<uint32_t> by) {
  std::optional<uint32_t>& known = code_.available().record_size;
  if (known && by) return code_.store(size_field(), static_cast<int32_t>(*known += *by), 2);
  known.reset();
  code_.load(R1, size_field(), 2);
  by ? code_.alu32(BPF_ADD, R1, static_cast<int32_t>(*by)) : code_.alu32(BPF_ADD, R1, R0);
  code_.store(size_field(), R1, 2);
}

// For an item whose contents have turned out to have the size in R0.
void Emitter::close_item(Address item) {
  code_.store(item + offsetof(ItemHeader, size), R0, 2);
  code_.alu(BPF_ADD, R0, kItemSize + 7);
  code_.alu(BPF_AND, R0, 0xfff8);
  grow_record(std::nullopt);
}

void Emitter::append(ItemKind kind, uint32_t id, const Saved* value, const Node* iteration) {
  if (!sends_records()) return;  // Then nothing leads here.
  const uint32_t most = value != nullptr ? value->buffer.capacity : 0;
  const Address item = open_item(kind, id, most, value != nullptr && value->is_text);
  if (most <= kShortString || is_stack_only()) {
    if (value != nullptr) copy_words(item + kItemSize, value->buffer.at, most);
    if (!is_stack_only()) grow_record(kItemSize + align8(most));
  } else {
    copy_to_nul(item + kItemSize, most, value->buffer.at);
    close_item(item);
  }
  if (iteration == nullptr || iteration->op == Op::Number) return;
  simple(*iteration, R0);
  code_.store(item + offsetof(ItemHeader, iteration), R0, 1);
}

void Emitter::append_fault(ItemKind kind, uint32_t id, const Node* iteration) {
  const Saved fault{{kFault, kFaultSize}};
  append(kind, id, &fault, iteration);
}

void Emitter::print(const Node& node) {
  // Arguments can print too, or fail, so none is appended until all are known.
  std::vector<Saved> arguments;
  arguments.reserve(node.args.size());
  for (const Node& arg : node.args) arguments.push_back(save(arg));
  if (const auto format = binary_format(node); format && sends_records())
    return print_binary(*format, arguments);
  for (const Saved& argument : arguments) append(ItemKind::Argument, 0, &argument);
  append(ItemKind::Print, node.index, nullptr);
}

Emitter::Saved Emitter::capture(const Node& node) {
  const Node& iteration = node.args[0];
  const Label failed = code_.label();
  const Label done = code_.label();
  catchers_.push_back(failed);
  const Saved value = save(node.args[1]);
  catchers_.pop_back();
  const uint32_t place = placed_size_;  // Only one of the two takes it.
  append(ItemKind::Captured, node.index, &value, &iteration);
  const uint32_t end = std::exchange(placed_size_, place);
  code_.jump(done);
  code_.bind(failed);
  append_fault(ItemKind::CaptureFault, node.index, &iteration);
  placed_size_ = std::max(placed_size_, end);
  code_.jump(catchers_.back());
  code_.bind(done);
  return value;
}

// Ends the handler with the message of a call to error(), or else with the latest fault.
void Emitter::report_failure(const Node* error) {
  std::optional<Saved> message;
  if (error != nullptr) message = save(error->args[0]);
  if (program_.limits.suppress_handler_errors) {
    leave_if_own();
    count(offsetof(wire::Counters, suppressed));
  } else {
    if (program_.limits.errors == 0) request_stop();
    message ? append(ItemKind::Error, error->place, &*message) : append_fault(ItemKind::Fault, 0);
  }
  code_.jump(finished_);
}

// R5 has its size. Goes to `done`, unless the buffer is full.
void Emitter::send_whole(Label done) {
  code_.move(R1, kContext);
  code_.relocated(R2, wire::Relocation::Kind::Map, wire::kRecordMap);
  code_.alu32(BPF_MOV, R3, -1);  // BPF_F_CURRENT_CPU
  code_.pointer(R4, record_);
  code_.call(BPF_FUNC_perf_event_output);
  code_.jump_if(BPF_JEQ, R0, 0, done);
}

// R0 has the reason that the record was not sent.
void Emitter::keep_unsent() {
  if (target_.facts.cpus == 1) return count(offsetof(wire::Counters, dropped));
  const Label no_buffer = code_.label();
  const Label done = code_.label();
  code_.jump_if(BPF_JEQ, R0, -ENOENT, no_buffer);
  code_.jump_if(BPF_JEQ, R0, -EOPNOTSUPP, no_buffer);
  count(offsetof(wire::Counters, dropped));
  code_.jump(done);
  code_.bind(no_buffer);
  count(offsetof(wire::Counters, unbuffered));
  if (spills()) {
    const Address key = Frame::kArrayKey;
    code_.store(key + offsetof(wire::SpillKey, serial), R0, 4);
    code_.call(BPF_FUNC_get_smp_processor_id);
    code_.store(key + offsetof(wire::SpillKey, cpu), R0, 2);
    code_.load(R0, record_ + offsetof(RecordHeader, level), 1);
    code_.store(key + offsetof(wire::SpillKey, level), R0, 2);
    code_.relocated(R1, wire::Relocation::Kind::Map, wire::kSpillMap);
    code_.pointer(R2, key);
    code_.pointer(R3, record_);
    code_.constant(R4, BPF_NOEXIST);
    code_.call(BPF_FUNC_map_update_elem);
  }
  code_.bind(done);
}

void Emitter::send_record() {
  const Label done = code_.label();
  if (handler_.split) {
    code_.load(R0, record_ + offsetof(RecordHeader, level), 1);
    code_.jump_if(BPF_JEQ, R0, 0, done);
  } else {
    code_.load(R0, size_field(), 2);
    code_.jump_if(BPF_JEQ, R0, kHeaderSize, done);
  }
  leave_if_own();
  for (const Intrinsic which : handler_.context) {
    if (which == Intrinsic::Stack) append_stack();
    if (which == Intrinsic::Stack || comes_with_record(which)) continue;
    const auto temporaries = frame_.temporaries();
    const Saved value = save(ir::intrinsic(which));
    append(ItemKind::Context, static_cast<uint32_t>(which), &value);
  }
  now();
  code_.store(record_ + offsetof(RecordHeader, handler), static_cast<int32_t>(handler_.index), 4);
  const Address gate = record_ + offsetof(RecordHeader, gate);
  layout_.plan.banks > 1 ? code_.store(gate, kGate, 1) : code_.store(gate, 1, 1);
  if (layout_.plan.levels > 1) {
    code_.load(R0, Frame::kLevel);
    code_.store(record_ + offsetof(RecordHeader, level), R0, 1);
  } else if (handler_.split) {
    code_.store(record_ + offsetof(RecordHeader, level), 0, 1);
  }
  if (site().needs_user_stack) send_user_stack();

  if (!is_stack_only()) {
    code_.load(R5, size_field(), 2);
    code_.jump_if(BPF_JGT, R5, static_cast<int32_t>(kHeaderSize + record_space_), oversized_);
  }
  // Before Linux 5.1, sending succeeds even if the buffer is full.
  if (!target_.facts.features.read_helpers) count(offsetof(wire::Counters, sent));
  is_stack_only() ? send_fragments(done) : send_whole(done);
  keep_unsent();
  code_.bind(done);
}

}  // namespace boardtap::compile::bpf
