// Building and sending the record of a hit, as wire/record.h describes it.
#include <algorithm>

#include "compile/bpf/emitter.h"
#include "compile/effects.h"
#include "compile/ir_build.h"

namespace boardtap::compile::bpf {
namespace {

using ir::Op;
using ir::Type;
using wire::Intrinsic;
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
  const auto item = [&](const Node& value) {
    return kItemSize + (value.type == Type::String ? align8(capacities_.of(value)) : 8);
  };
  const auto space = [&](const auto& self, const Node& node) -> uint64_t {
    uint64_t total = 0;
    const bool appends = node.op == Op::Print || (node.op == Op::Intrinsic && has_effect(node));
    for (const Node& arg : node.args) total += self(self, arg) + (appends ? item(arg) : 0);
    if (appends) total += kItemSize;
    if (node.op == Op::Capture) total += std::max(item(node), kItemSize + kFaultSize);
    if (node.op == Op::Loop) total *= wire::kMaxCapturedRounds;
    return std::min<uint64_t>(total, kMaxRecordSpace);
  };
  uint64_t total = space(space, handler_.code.body);
  if (handler_.split) {
    const bool keeps =
        ir::any_of(handler_.code.body, [](const Node& n) { return n.op == Op::Keep; });
    if (!keeps && total == 0) return 0;
    total += kItemSize;
    for (const Intrinsic which : handler_.context) {
      total += which == Intrinsic::Stack ? kItemSize + stack_size() : item(ir::intrinsic(which));
    }
  } else if (ir::any_of(handler_.code.body, may_fail)) {
    total += kItemSize + kFaultSize;
  }
  return static_cast<uint32_t>(total);
}

void Emitter::start_record() {
  const bool timed = ir::any_of(handler_.code.body, [&](const Node& node) {
    return ir::is_intrinsic(node, Intrinsic::Now) || node.op == Op::Store;
  });
  if (timed || sends_records()) code_.store(kRecord + offsetof(RecordHeader, time), 0);
  // This also clears `gate` and `lane`.
  if (sends_records()) code_.store(kRecord + offsetof(RecordHeader, size), kHeaderSize, 4);
}

// Points kCell at a new item that has room for `most` bytes.
void Emitter::open_item(ItemKind kind, uint32_t id, uint32_t most, bool is_text) {
  const int64_t last_start = int64_t{kHeaderSize} + record_space_ - kItemSize - align8(most);
  if (last_start < kHeaderSize) code_.jump(oversized_);
  code_.load(R0, kRecord + offsetof(RecordHeader, size), 2);
  code_.alu(BPF_AND, R0, 0xfff8);
  code_.jump_if(BPF_JGT, R0, static_cast<int32_t>(last_start), oversized_);
  code_.pointer(kCell, kRecord);
  code_.alu(BPF_ADD, kCell, R0);
  const uint32_t head =
      static_cast<uint32_t>(kind) | (is_text ? wire::kItemIsText : 0) | most << 16;
  code_.store({kCell}, static_cast<int32_t>(head), 4);
  code_.store({kCell, offsetof(ItemHeader, id)}, static_cast<int32_t>(id), 4);
}

// Moves the end of the record past the item, whose aligned size is in R0.
void Emitter::close_item(const Node* round) {
  const Address size = kRecord + offsetof(RecordHeader, size);
  code_.load(R1, size, 2);
  code_.alu(BPF_ADD, R0, R1);
  code_.store(size, R0, 2);
  if (round == nullptr || round->op == Op::Number) return;
  simple(*round, R0);
  code_.store({kCell, offsetof(ItemHeader, round)}, R0, 1);
}

void Emitter::append(ItemKind kind, uint32_t id, const Saved* value, const Node* round) {
  const uint32_t most = value != nullptr ? value->buffer.capacity : 0;
  const Address data{kCell, kItemSize};
  open_item(kind, id, most, value != nullptr && value->is_text);
  if (most <= kShortString) {
    if (value != nullptr) copy_words(data, value->buffer.at, most);
    code_.constant(R0, kItemSize + align8(most));
  } else {
    copy_to_nul(data, most, value->buffer.at);
    code_.store({kCell, offsetof(ItemHeader, size)}, R0, 2);
    code_.alu(BPF_ADD, R0, kItemSize + 7);
    code_.alu(BPF_AND, R0, 0xfff8);
  }
  close_item(round);
}

void Emitter::append_fault(ItemKind kind, uint32_t id, const Node* round) {
  const Saved fault{{kFault, kFaultSize}};
  append(kind, id, &fault, round);
}

void Emitter::print(const Node& node) {
  // Arguments can print too, or fail, so none is appended until all are known.
  std::vector<Saved> arguments;
  arguments.reserve(node.args.size());
  for (const Node& arg : node.args) arguments.push_back(save(arg));
  for (const Saved& argument : arguments) append(ItemKind::Argument, 0, &argument);
  append(ItemKind::Print, node.index, nullptr);
}

Emitter::Saved Emitter::capture(const Node& node) {
  const Node& round = node.args[0];
  const Label failed = code_.label();
  const Label done = code_.label();
  catchers_.push_back(failed);
  const Saved value = save(node.args[1]);
  catchers_.pop_back();
  append(ItemKind::Captured, node.index, &value, &round);
  code_.jump(done);
  code_.bind(failed);
  append_fault(ItemKind::CaptureFault, node.index, &round);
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

void Emitter::send_record() {
  const Address size = kRecord + offsetof(RecordHeader, size);
  const Label done = code_.label();
  if (handler_.split) {
    code_.load(R0, kRecord + offsetof(RecordHeader, lane), 1);
    code_.jump_if(BPF_JEQ, R0, 0, done);
  } else {
    code_.load(R0, size, 2);
    code_.jump_if(BPF_JEQ, R0, kHeaderSize, done);
  }
  leave_if_own();
  for (const Intrinsic which : handler_.context) {
    if (which == Intrinsic::Stack) append_stack();
    if (which == Intrinsic::Stack || comes_with_record(which)) continue;
    const Temporaries temporaries(frame_);
    const Saved value = save(ir::intrinsic(which));
    append(ItemKind::Context, static_cast<uint32_t>(which), &value);
  }
  now();
  code_.store(kRecord + offsetof(RecordHeader, handler), static_cast<int32_t>(handler_.index), 4);
  code_.store(kRecord + offsetof(RecordHeader, gate), kGate, 1);
  if (layout_.plan.lanes > 1) {
    code_.load(R0, Frame::kLane);
    code_.store(kRecord + offsetof(RecordHeader, lane), R0, 1);
  } else if (handler_.split) {
    code_.store(kRecord + offsetof(RecordHeader, lane), 0, 1);
  }

  code_.load(R5, size, 2);
  code_.jump_if(BPF_JGT, R5, static_cast<int32_t>(kHeaderSize + record_space_), oversized_);
  code_.move(R1, kContext);
  code_.relocated(R2, wire::Relocation::Kind::Map, wire::kRecordMap);
  code_.alu32(BPF_MOV, R3, -1);  // BPF_F_CURRENT_CPU
  code_.pointer(R4, kRecord);
  code_.call(BPF_FUNC_perf_event_output);
  code_.jump_if(BPF_JEQ, R0, 0, done);
  count(offsetof(wire::Counters, dropped));
  code_.bind(done);
}

}  // namespace boardtap::compile::bpf
