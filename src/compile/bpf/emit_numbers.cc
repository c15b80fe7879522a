// Numbers: arithmetic, conditions, the probe's context and reads of memory.
#include <map>
#include <stdexcept>

#include "compile/bpf/arithmetic.h"
#include "compile/bpf/emitter.h"
#include "compile/ir/build.h"

namespace boardtap::compile::bpf {
namespace {

std::optional<int> alu_code(Op op) {
  static const std::map<Op, int> kCodes = {
      {Op::Add, BPF_ADD},       {Op::Subtract, BPF_SUB},    {Op::Multiply, BPF_MUL},
      {Op::BitAnd, BPF_AND},    {Op::BitOr, BPF_OR},        {Op::BitXor, BPF_XOR},
      {Op::ShiftLeft, BPF_LSH}, {Op::ShiftRight, BPF_ARSH}, {Op::ShiftRightUnsigned, BPF_RSH}};
  return kCodes.contains(op) ? std::optional(kCodes.at(op)) : std::nullopt;
}

// The jump that is taken when a comparison comes out as `when`.
std::optional<int> jump_code(Op op, bool when) {
  static const std::map<Op, std::pair<int, int>> kJumps = {
      {Op::Equal, {BPF_JEQ, BPF_JNE}},     {Op::NotEqual, {BPF_JNE, BPF_JEQ}},
      {Op::Less, {BPF_JSLT, BPF_JSGE}},    {Op::LessEqual, {BPF_JSLE, BPF_JSGT}},
      {Op::Greater, {BPF_JSGT, BPF_JSLE}}, {Op::GreaterEqual, {BPF_JSGE, BPF_JSLT}}};
  if (!kJumps.contains(op)) return std::nullopt;
  return when ? kJumps.at(op).first : kJumps.at(op).second;
}

bool is_immediate(const Node& node) { return node.op == Op::Number && fits_immediate(node.number); }

}  // namespace

bool Emitter::is_simple(const Node& node) const {
  return node.is(Op::Number, Op::Local, Op::Register, Op::KernelAddress) ||
         (ir::has_purity(node, wire::Purity::Startup) && !node.is(Intrinsic::BootTime));
}

// Touches no other register.
void Emitter::simple(const Node& node, Reg into) {
  // A raw tracepoint's arguments have 64 bits on every CPU.
  const uint32_t word = site().trigger() == wire::Trigger::Tracepoint ? 8 : cpu().word_size;
  switch (node.op) {
    case Op::Number:
      return code_.constant(into, node.number);
    case Op::Local:
      if (const auto fact = assignment_of(node.index); fact && !code_.available().facts[*fact]) {
        code_.need(*fact);
      }
      return code_.load(into, locals_[node.index].at);
    case Op::Register:
      return code_.load(into, {kContext, static_cast<int32_t>(node.index * word)}, word);
    case Op::KernelAddress:
      return code_.relocated(into, wire::Relocation::Kind::KernelAddress, node.index, node.number);
    default:
      return code_.relocated(into, wire::Relocation::Kind::Startup, node.index);
  }
}

void Emitter::number(const Node& node) {
  if (is_simple(node)) return simple(node, R0);
  const auto temporaries = frame_.temporaries();
  if (alu_code(node.op)) return arithmetic(node);
  if (node.op == Op::If) return if_else(node.args[0], [&](size_t arm) { number(node.args[arm]); });
  if (jump_code(node.op, true)) {
    return if_else(node, [&](size_t arm) { code_.constant(R0, arm == 1 ? 1 : 0); });
  }
  switch (node.op) {
    case Op::Sequence:
      for (size_t i = 0; i + 1 < node.args.size(); i++) statement(node.args[i]);
      return number(node.args.back());
    case Op::Divide:
    case Op::Modulo:
      return division(node);
    case Op::Load:
    case Op::Has:
      return read_cell(
          node,
          [&](Address value) {
            node.op == Op::Has ? code_.constant(R0, 1) : code_.load(R0, value);
          },
          [&] { code_.constant(R0, 0); });
    case Op::Frame:
      return frame_address();
    case Op::CurrentTask:
      code_.call(BPF_FUNC_get_current_task);
      // The helper may sign-extend a 32-bit pointer.
      if (cpu().word_size < sizeof(uint64_t)) code_.alu32(BPF_MOV, R0, R0);
      return;
    case Op::ReadNumber:
      return read_number(node);
    case Op::Field:
      return field(node);
    case Op::Capture:
      return code_.load(R0, capture(node).buffer.at);
    case Op::Intrinsic:
      if (node.is(Intrinsic::Strlen)) return string_length(node.args[0]);
      return context(ir::intrinsic_of(node));
    default:
      throw std::logic_error("placement left a number that BPF cannot compute");
  }
}

// Leaves them in R0 and R1.
void Emitter::operands(const Node& left, const Node& right) {
  if (is_simple(right)) {
    number(left);
    return simple(right, R1);
  }
  if (is_simple(left) && left.op != Op::Local) {
    number(right);
    code_.move(R1, R0);
    return simple(left, R0);
  }
  const auto temporaries = frame_.temporaries();
  const Address first = save(left).buffer.at;
  number(right);
  code_.move(R1, R0);
  code_.load(R0, first);
}

void Emitter::arithmetic(const Node& node) {
  const int op = alu_code(node.op).value();
  const bool shift = op == BPF_LSH || op == BPF_RSH || op == BPF_ARSH;
  const Node& right = node.args[1];
  if (is_immediate(right)) {
    number(node.args[0]);
    const auto amount = static_cast<int32_t>(shift ? right.number & 63 : right.number);
    // Older 32-bit JITs get a shift by the constant 0 wrong.
    if (!shift || amount != 0) code_.alu(op, R0, amount);
    return;
  }
  const bool commutes = !shift && op != BPF_SUB;
  const bool is_left_fixed = is_simple(node.args[0]) && node.args[0].op != Op::Local;
  commutes&& is_left_fixed ? operands(right, node.args[0]) : operands(node.args[0], right);
  if (shift) code_.alu(BPF_AND, R1, 63);
  code_.alu(op, R0, R1);
}

void Emitter::division(const Node& node) {
  operands(node.args[0], node.args[1]);
  std::optional<int64_t> divisor;
  if (node.args[1].op == Op::Number && node.args[1].number != 0) {
    divisor = node.args[1].number;
  } else {
    code_.unless(BPF_JNE, R1, 0, [&] { fault(wire::FaultKind::Division, node.place); });
  }
  if (node.op == Op::Divide) return divide(code_, target_.facts, divisor);

  const Address a = frame_.word();
  const Address b = frame_.word();
  code_.store(a, R0);
  code_.store(b, R1);
  divide(code_, target_.facts, divisor);
  code_.load(R1, b);
  code_.alu(BPF_MUL, R1, R0);
  code_.load(R0, a);
  code_.alu(BPF_SUB, R0, R1);
}

// Jumps if the node's truth is `when`, and otherwise goes on.
void Emitter::branch(const Node& node, bool when, Label to) {
  const auto temporaries = frame_.temporaries();
  if (node.op == Op::Number) {
    if ((node.number != 0) == when) code_.jump(to);
    return;
  }
  if (node.op == Op::If) {
    return if_else(node.args[0], [&](size_t arm) { branch(node.args[arm], when, to); });
  }
  if (node.op == Op::Has && !node.args.empty()) {
    look_up_entry(node);
    return code_.jump_if(when ? BPF_JNE : BPF_JEQ, R0, 0, to);
  }
  const std::optional<int> jump = jump_code(node.op, when);
  if (!jump) {
    number(node);
    return code_.jump_if(when ? BPF_JNE : BPF_JEQ, R0, 0, to);
  }
  const Node& left = node.args[0];
  const Node& right = node.args[1];
  if (left.type == Type::String) return branch_on_strings(node, *jump == BPF_JEQ, to);
  if (!is_immediate(right)) {
    operands(left, right);
    return code_.jump_if(*jump, R0, R1, to);
  }
  if (right.number == 0 && (*jump == BPF_JEQ || *jump == BPF_JNE)) {
    return branch(left, *jump == BPF_JNE, to);
  }
  number(left);
  code_.jump_if(*jump, R0, static_cast<int32_t>(right.number), to);
}

void Emitter::frame_address() {
  if (!cpu().kernel.kretprobe_has_sp() && site().trigger() == wire::Trigger::KernelReturn) {
    code_.alu32(BPF_MOV, R0, kContext);
    return code_.alu(BPF_ADD, R0, static_cast<int32_t>(target_.return_frame_size));
  }
  simple(ir::register_word(cpu().registers.sp), R0);
}

// The older helpers take either kind of address, which on ARM never overlap.
bpf_func_id Emitter::read_helper(bool user, bool text) const {
  if (!target_.facts.features.read_helpers) {
    return text ? BPF_FUNC_probe_read_str : BPF_FUNC_probe_read;
  }
  if (user) return text ? BPF_FUNC_probe_read_user_str : BPF_FUNC_probe_read_user;
  return text ? BPF_FUNC_probe_read_kernel_str : BPF_FUNC_probe_read_kernel;
}

void Emitter::probe_read(Address to, uint32_t size, bool user, bool text) {
  code_.pointer(R1, to);
  code_.constant(R2, size);
  code_.call(read_helper(user, text));
}

void Emitter::read_fault(const Node& read, Address address) {
  code_.load(R0, address);
  fault(read.user ? wire::FaultKind::UserRead : wire::FaultKind::KernelRead, read.place);
}

void Emitter::read_number(const Node& node) {
  const auto size = static_cast<uint32_t>(node.number);
  const Address address = save(node.args[0]).buffer.at;
  const Address value = is_stack_only() ? Frame::kBounce : frame_.word();
  initialize(value, 8);
  code_.move(R3, R0);
  probe_read(value, size, node.user);
  code_.unless(BPF_JEQ, R0, 0, [&] { read_fault(node, address); });
  code_.load(R0, value, size);
  extend(node);
}

void Emitter::field(const Node& node) {
  const auto size = static_cast<uint32_t>(node.number);
  Address at{kContext, static_cast<int32_t>(node.index)};
  // The verifier allows only aligned loads from a record.
  if (node.index % size != 0) {
    code_.pointer(R3, at);
    at = is_stack_only() ? Frame::kBounce : frame_.word();
    probe_read(at, size);
  }
  code_.load(R0, at, size);
  extend(node);
}

// Gives the `number` bytes in R0 their sign.
void Emitter::extend(const Node& node) {
  if (!node.is_signed || node.number == 8) return;
  const auto unused_bits = static_cast<int32_t>(64 - 8 * node.number);
  code_.alu(BPF_LSH, R0, unused_bits);
  code_.alu(BPF_ARSH, R0, unused_bits);
}

}  // namespace boardtap::compile::bpf
