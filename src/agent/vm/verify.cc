#include "agent/vm/verify.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <string>

#include "agent/vm/intrinsics.h"

namespace boardtap::agent {
namespace {

using wire::Instruction;
using wire::Opcode;
using wire::Type;

constexpr size_t kMaxHistograms = 256;

bool is_plain(Type type) { return type == Type::Long || type == Type::String; }

bool is_sound(const wire::Histogram& histogram) {
  if (!histogram.linear) return true;
  // The limit leaves out the two buckets for what is out of range.
  return histogram.step > 0 && histogram.high >= histogram.low &&
         wire::bucket_count(histogram) <= wire::kMaxLinearBuckets + 2;
}

bool is_sound(const wire::Global& global) {
  return global.type <= Type::Stat && global.keys.size() <= wire::kMaxKeys &&
         std::ranges::all_of(global.keys, is_plain) && global.histograms.size() <= kMaxHistograms &&
         std::ranges::all_of(global.histograms, [](const auto& each) { return is_sound(each); });
}

bool has_keys(const wire::Global& global, wire::KeySet keys) {
  return keys >> global.keys.size() == 0;
}

bool can_extract(const wire::Global& global, uint32_t extractor) {
  constexpr auto kVariance = static_cast<uint32_t>(wire::Extractor::Variance);
  return extractor < kVariance || (extractor == kVariance && global.variance);
}

// A register holds both a number and a string, so no use of one can have the wrong type.
class FunctionChecker {
 public:
  FunctionChecker(const wire::Plan& plan, std::span<const wire::Format> formats,
                  const wire::Function& function)
      : plan_(plan), formats_(formats), function_(function) {}

  bool accepts_function() const {
    const auto accepts_all = [this](const auto& parts) {
      return std::ranges::all_of(parts, [this](const auto& part) { return this->accepts(part); });
    };
    return function_.registers <= wire::kMaxRegisters &&
           function_.parameters <= function_.registers && !function_.code.empty() &&
           function_.code.back().op == Opcode::Return && accepts_all(function_.catches) &&
           accepts_all(function_.foreach_loops) && accepts_all(function_.code);
  }

 private:
  bool is_register(uint32_t index) const { return index < function_.registers; }
  bool is_register_or_none(uint32_t index) const {
    return index == wire::kNoRegister || is_register(index);
  }
  bool are_registers(uint32_t first, size_t count) const {
    return first <= function_.registers && count <= function_.registers - first;
  }
  bool is_target(uint32_t index) const { return index < function_.code.size(); }

  bool accepts(const wire::Catch& entry) const {
    return entry.end <= entry.target && is_target(entry.target) &&
           is_register_or_none(entry.message_register);
  }

  bool accepts(const wire::ForeachLoop& loop) const {
    if (loop.global >= plan_.globals.size()) return false;
    const wire::Global& global = plan_.globals[loop.global];
    return has_keys(global, loop.given) && loop.key_registers.size() == global.keys.size() &&
           std::ranges::all_of(loop.key_registers, [this](uint32_t i) { return is_register(i); }) &&
           is_register_or_none(loop.value_register) &&
           loop.order <= wire::ForeachLoop::Order::Value &&
           (loop.order != wire::ForeachLoop::Order::Key || loop.sort_key < global.keys.size()) &&
           can_extract(global, static_cast<uint32_t>(loop.extractor));
  }

  bool accepts(const Instruction& in) const {
    if (!is_register(in.a) || !are_registers(in.op == Opcode::Number ? 0 : in.b, 0)) return false;
    if (in.op == Opcode::CompareText && !is_comparison(static_cast<Opcode>(in.d))) return false;
    if (is_binary_operator(in.op) || in.op == Opcode::CompareText) {
      return is_register(in.b) && is_register(in.c);
    }
    const wire::Bytecode& bytecode = plan_.bytecode;
    switch (in.op) {
      case Opcode::Number:
      case Opcode::Step:
        return true;
      case Opcode::String:
        return in.c < bytecode.strings.size();
      case Opcode::CopyNumber:
      case Opcode::CopyString:
      case Opcode::Return:
      case Opcode::Captured:
        return is_register(in.b);
      case Opcode::Jump:
      case Opcode::JumpIfZero:
        return is_register(in.b) && is_target(in.c);
      case Opcode::StartForeach:
        return in.c < function_.foreach_loops.size() &&
               are_registers(in.b, function_.foreach_loops[in.c].key_registers.size() + 1);
      case Opcode::NextEntry:
        return in.c < function_.foreach_loops.size() && is_target(in.d);
      case Opcode::Call:
        return in.c < bytecode.functions.size() &&
               are_registers(in.b, bytecode.functions[in.c].parameters);
      case Opcode::Intrinsic:
        return in.c < std::size(wire::kIntrinsics) &&
               implementation_of(wire::kIntrinsics[in.c].id) != nullptr &&
               are_registers(in.b, wire::kIntrinsics[in.c].signature.size() - 1);
      case Opcode::Print:
      case Opcode::Format:
        return in.c < formats_.size() && are_registers(in.b, formats_[in.c].arguments.size());
      case Opcode::Match:
        return in.c < bytecode.patterns.size() && is_register(in.b);
      default:
        return in.c < plan_.globals.size() && accepts_access(in, plan_.globals[in.c]);
    }
  }

  bool accepts_access(const Instruction& in, const wire::Global& global) const {
    const bool keys = are_registers(in.b, global.keys.size());
    const bool keys_and_value = are_registers(in.b, global.keys.size() + 1);
    const bool statistic = global.type == Type::Stat;
    switch (in.op) {
      case Opcode::Load:
        return keys && !statistic;
      case Opcode::Store:
        return keys_and_value && !statistic;
      case Opcode::Increase:
        return keys_and_value && global.type == Type::Long;
      case Opcode::Sample:
        return keys_and_value && statistic;
      case Opcode::Has:
      case Opcode::Delete:
        return keys && has_keys(global, in.d);
      case Opcode::Extract:
        return keys && statistic && can_extract(global, in.d);
      case Opcode::Bucket:
        return keys_and_value && statistic && in.d < global.histograms.size();
      case Opcode::PrintHistogram:
      case Opcode::FormatHistogram:
        return keys && statistic && in.d < global.histograms.size();
      default:
        return false;
    }
  }

  const wire::Plan& plan_;
  std::span<const wire::Format> formats_;
  const wire::Function& function_;
};

Error damaged(const char* part, size_t index) {
  return {std::string("the plan is damaged: ") + part + " " + std::to_string(index) + " is invalid",
          "this is a fault in boardtap or in the link to the board, not in the script"};
}

}  // namespace

Status verify(const wire::Plan& plan, std::span<const wire::Format> formats) {
  if (plan.limits.string_size == 0 || plan.limits.string_size > kMaxStringSize) {
    return Error{"MAXSTRINGLEN must be from 1 to " + std::to_string(kMaxStringSize)};
  }
  for (size_t i = 0; i < plan.globals.size(); ++i) {
    if (!is_sound(plan.globals[i])) return damaged("global", i);
  }
  const auto& functions = plan.bytecode.functions;
  for (size_t i = 0; i < functions.size(); ++i) {
    const FunctionChecker checker(plan, formats, functions[i]);
    if (!checker.accepts_function()) return damaged("function", i);
  }
  for (size_t i = 0; i < plan.handlers.size(); ++i) {
    if (!plan.handlers[i].site.is_well_formed()) return damaged("site", i);
    const uint32_t function = plan.handlers[i].function;
    if (function != wire::kNoFunction && function >= functions.size()) return damaged("handler", i);
  }
  return ok();
}

}  // namespace boardtap::agent
