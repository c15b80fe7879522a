#include "compile/bytecode/generate.h"

#include <algorithm>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/intern.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "wire/runtime/pattern.h"

namespace boardtap::compile::bytecode {
namespace {

using wire::Opcode;

static_assert(ir::kNone == wire::kNoRegister);

// What the functions of one Bytecode share. Each thing is numbered when it is first used.
struct Pools {
  wire::Bytecode bytecode;
  std::vector<const ir::Function*> functions;  // Those that have a number, and perhaps no code yet.
  std::map<const ir::Function*, uint32_t> function_numbers;
  std::map<std::string, uint32_t> string_numbers;
  std::map<std::string, uint32_t> pattern_numbers;
};

// The instruction for an operation whose arguments go into a row of registers.
std::optional<Opcode> row_opcode(const Node& node) {
  static const std::map<Op, Opcode> kOpcodes = {{Op::Match, Opcode::Match},
                                                {Op::Call, Opcode::Call},
                                                {Op::Intrinsic, Opcode::Intrinsic},
                                                {Op::Print, Opcode::Print},
                                                {Op::Format, Opcode::Format},
                                                {Op::Load, Opcode::Load},
                                                {Op::Store, Opcode::Store},
                                                {Op::Increase, Opcode::Increase},
                                                {Op::Sample, Opcode::Sample},
                                                {Op::Has, Opcode::Has},
                                                {Op::Delete, Opcode::Delete},
                                                {Op::Extract, Opcode::Extract},
                                                {Op::Bucket, Opcode::Bucket},
                                                {Op::PrintHistogram, Opcode::PrintHistogram},
                                                {Op::FormatHistogram, Opcode::FormatHistogram},
                                                {Op::Captured, Opcode::Captured}};
  const auto found = kOpcodes.find(node.op);
  return found != kOpcodes.end() ? std::optional(found->second) : std::nullopt;
}

wire::KeySet given_keys(const Node& node, size_t keys) {
  if (keys > wire::kMaxKeys) {
    throw PlacedFailure(node.place,
                        "an array has at most " + std::to_string(wire::kMaxKeys) + " keys");
  }
  wire::KeySet given = 0;
  for (size_t i = 0; i < keys; ++i) {
    if (node.args[i].op != Op::Any) given |= wire::KeySet{1} << i;
  }
  return given;
}

// A read that the agent makes itself, as a call of an intrinsic.
Node read_by_agent(const Node& read) {
  Node call = ir::intrinsic(Intrinsic::CurrentTask);
  if (read.op == Op::KernelAddress) {
    call = ir::intrinsic(Intrinsic::Anchor, ir::number(read.index));
  } else if (read.op == Op::ReadNumber) {
    call = ir::intrinsic(Intrinsic::KernelNumber, read.args[0], ir::number(read.number),
                         ir::number(read.is_signed ? 1 : 0));
  } else if (read.op == Op::ReadString) {
    call = ir::intrinsic(Intrinsic::KernelString, read.args[0], read.args[1]);
  }
  call.place = read.place;
  if (read.op != Op::KernelAddress) return call;
  return ir::binary(Op::Add, std::move(call), ir::number(read.number));
}

// Locals are the first registers. The rest are temporaries, which are handed out as a stack.
class FunctionWriter {
 public:
  FunctionWriter(const ir::Program& program, Pools& pools, const ir::Function& source)
      : program_(program), pools_(pools), source_(source) {}

  wire::Function write() {
    out_.parameters = source_.parameters;
    reserve(source_.locals.size());
    unused_ = reserve(1);
    const uint32_t result = reserve(1);
    emit(source_.body, result);
    add({.op = Opcode::Return, .b = result});
    if (out_.registers > wire::kMaxRegisters) {
      throw PlacedFailure(source_.body.place, "'" + source_.name + "' has too many variables",
                          {"divide it into smaller functions"});
    }
    return std::move(out_);
  }

 private:
  uint32_t reserve(size_t count) {
    const uint32_t first = next_register_;
    next_register_ += static_cast<uint32_t>(count);
    out_.registers = std::max(out_.registers, next_register_);
    return first;
  }

  uint32_t here() const { return static_cast<uint32_t>(out_.code.size()); }

  uint32_t add(const wire::Instruction& instruction) {
    out_.code.push_back(instruction);
    return here() - 1;
  }

  void land(uint32_t jump) { out_.code[jump].c = here(); }

  // Only the last instruction on each path writes `result`, so it can be a local that `node` reads.
  void emit(const Node& node, uint32_t result) {
    const uint32_t first_free = next_register_;
    emit_operation(node, node.type == Type::Void ? unused_ : result);
    next_register_ = first_free;
  }

  void emit_statement(const Node& node) { emit(node, unused_); }

  void emit_operation(const Node& node, uint32_t result) {
    switch (node.op) {
      case Op::Number: {
        const auto bits = static_cast<uint64_t>(node.number);
        add({Opcode::Number, result, static_cast<uint32_t>(bits),
             static_cast<uint32_t>(bits >> 32)});
        return;
      }
      case Op::String:
        add({.op = Opcode::String,
             .a = result,
             .c = intern(node.text, pools_.string_numbers, pools_.bytecode.strings)});
        return;
      case Op::Local:
        add({node.type == Type::String ? Opcode::CopyString : Opcode::CopyNumber, result,
             node.index});
        return;
      case Op::SetLocal:
        return emit(node.args[0], node.index);
      case Op::Sequence:
        for (const Node& arg : node.args) emit(arg, &arg == &node.args.back() ? result : unused_);
        return;
      case Op::If:
        return emit_if(node, result);
      case Op::Block:
        return emit_block(node);
      case Op::Leave:
        return emit_leave(node);
      case Op::Loop: {
        const uint32_t top = here();
        emit_statement(node.args[0]);
        add({.op = Opcode::Jump, .c = top, .place = node.place});
        return;
      }
      case Op::Foreach:
        return emit_foreach(node);
      case Op::Try:
        return emit_try(node);
      case Op::Step:
        add({.op = Opcode::Step, .place = node.place});
        return;
      case Op::Any:
        return;
      default:
        break;
    }
    if (is_binary_operator(node.op)) return emit_binary(node, result);
    if (const auto opcode = row_opcode(node)) return emit_row_operation(node, *opcode, result);
    if (agent_can_read(node)) return emit_operation(read_by_agent(node), result);
    throw PlacedFailure(node.place, "registers and memory can be read only in a kernel probe",
                        {"read the value there, and keep it in a global"});
  }

  uint32_t into_temporary(const Node& node) {
    const uint32_t temporary = reserve(1);
    emit(node, temporary);
    return temporary;
  }

  uint32_t into_register(const Node& node) {
    return node.op == Op::Local ? node.index : into_temporary(node);
  }

  uint32_t into_row(const std::vector<Node>& nodes) {
    const uint32_t first = reserve(nodes.size());
    for (uint32_t i = 0; i < nodes.size(); ++i) emit(nodes[i], first + i);
    return first;
  }

  void emit_binary(const Node& node, uint32_t result) {
    const Node& first = node.args[0];
    const bool in_place =
        first.op == Op::Local && !ir::contains(node.args[1], Op::SetLocal, Op::Foreach, Op::Try);
    const uint32_t left = in_place ? first.index : into_temporary(first);
    const uint32_t right = into_register(node.args[1]);
    const auto opcode = operator_cast<Opcode>(node.op);
    if (is_comparison(opcode) && first.type == Type::String) {
      add({Opcode::CompareText, result, left, right, static_cast<uint32_t>(opcode), node.place});
    } else {
      add({.op = opcode, .a = result, .b = left, .c = right, .place = node.place});
    }
  }

  uint32_t pattern(const Node& match) {
    const std::string& text = program_.patterns.at(match.index);
    if (pools_.pattern_numbers.contains(text)) return pools_.pattern_numbers[text];
    if (const auto compiled = wire::Pattern::compile(text); !compiled) {
      throw PlacedFailure(match.place, compiled.error().message, {compiled.error().advice});
    }
    return intern(text, pools_.pattern_numbers, pools_.bytecode.patterns);
  }

  void emit_row_operation(const Node& node, Opcode opcode, uint32_t result) {
    wire::Instruction instruction{
        opcode,    result, into_row(node.args), node.index, static_cast<uint32_t>(node.number),
        node.place};
    if (node.op == Op::Call) {
      instruction.c =
          intern(&program_.functions.at(node.index), pools_.function_numbers, pools_.functions);
    }
    if (node.op == Op::Match) instruction.c = pattern(node);
    if (node.is(Op::Has, Op::Delete)) {
      instruction.d = given_keys(node, node.args.size());
    }
    add(instruction);
  }

  void emit_if(const Node& node, uint32_t result) {
    const uint32_t first_free = next_register_;
    const uint32_t to_else = add({.op = Opcode::JumpIfZero, .b = into_register(node.args[0])});
    next_register_ = first_free;
    emit(node.args[1], result);
    const Node& otherwise = node.args[2];
    if (otherwise.op == Op::Sequence && otherwise.args.empty()) return land(to_else);
    const uint32_t to_end = add({.op = Opcode::Jump});
    land(to_else);
    emit(otherwise, result);
    land(to_end);
  }

  void emit_block(const Node& node) {
    blocks_.push_back({node.index});
    emit_statement(node.args[0]);
    for (const uint32_t jump : blocks_.back().leaves) land(jump);
    blocks_.pop_back();
  }

  void emit_leave(const Node& node) {
    const auto block =
        std::ranges::find(blocks_.rbegin(), blocks_.rend(), node.index, &OpenBlock::label);
    if (block == blocks_.rend()) throw std::logic_error("a Leave is outside its Block");
    block->leaves.push_back(add({.op = Opcode::Jump}));
  }

  void emit_try(const Node& node) {
    const uint32_t begin = here();
    emit_statement(node.args[0]);
    const uint32_t to_end = add({.op = Opcode::Jump});
    out_.catches.push_back({begin, to_end, here(), node.index});
    emit_statement(node.args[1]);
    land(to_end);
  }

  void emit_foreach(const Node& node) {
    const auto keys = static_cast<uint32_t>(node.args.size() - 2);
    const auto number = static_cast<uint32_t>(out_.foreach_loops.size());
    wire::ForeachLoop& loop =
        out_.foreach_loops.emplace_back(program_.foreach_loops.at(node.index));
    loop.given = given_keys(node, keys);
    loop.limited = node.args[keys].op != Op::Any;

    const uint32_t first = reserve(keys + 1);
    for (uint32_t i = 0; i <= keys; ++i) emit(node.args[i], first + i);
    add({.op = Opcode::StartForeach, .b = first, .c = number});
    const uint32_t top = add({.op = Opcode::NextEntry, .c = number});
    emit_statement(node.args.back());
    add({.op = Opcode::Jump, .c = top, .place = node.place});
    out_.code[top].d = here();
  }

  struct OpenBlock {
    uint32_t label;
    std::vector<uint32_t> leaves;  // The jumps to its end.
  };

  const ir::Program& program_;
  Pools& pools_;
  const ir::Function& source_;
  wire::Function out_;
  uint32_t next_register_ = 0;
  uint32_t unused_ = 0;  // The register for values that nothing reads.
  std::vector<OpenBlock> blocks_;
};

}  // namespace

wire::Bytecode generate(const ir::Program& program,
                        const std::vector<const ir::Function*>& handlers) {
  Pools pools{{.formats = program.formats}, handlers};
  std::vector<wire::Function>& written = pools.bytecode.functions;
  while (written.size() < pools.functions.size()) {
    written.push_back(FunctionWriter(program, pools, *pools.functions[written.size()]).write());
  }
  return std::move(pools.bytecode);
}

}  // namespace boardtap::compile::bytecode
