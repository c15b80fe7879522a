#include "compile/lower/call_route.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/failure.h"
#include "compile/ir/build.h"
#include "symbols/kernel/trace_events.h"

namespace boardtap::compile::lowering {
namespace {

constexpr const char* kEvents[] = {"sys_enter", "sys_exit"};
constexpr const char* kFunctions[] = {"syscall_trace_enter", "syscall_trace_exit"};

Node as_int(Node word) {
  return ir::binary(Op::ShiftRight, ir::binary(Op::ShiftLeft, std::move(word), ir::number(32)),
                    ir::number(32));
}

int64_t function_offset(symbols::Kernel& kernel, const char* name, bool has_bpf) {
  const symbols::Symbol* function = kernel.symbols().find(name);
  const auto why = function != nullptr ? kernel.probe_rules().why_unprobeable(function->offset)
                                       : std::optional<std::string>("this kernel lacks");
  if (!why) return function->offset.bytes;
  throw Failure(fmt::format("this handler needs a probe in {}, which {}", name, *why),
                {has_bpf ? "with BPF raw tracepoints, only a backtrace needs that probe"
                         : "without BPF, reading memory at a system call needs that probe"});
}

}  // namespace

CallRoute::CallRoute(symbols::Kernel& kernel, const wire::Features& features, CallNeeds needs)
    : cpu_(arch::traits(kernel.identity().cpu)),
      word_size_(cpu_.word_size),
      has_bpf_(features.bpf),
      kind_(features.bpf && features.raw_tracepoints && !needs.stack ? Kind::Raw : Kind::Kprobe) {
  if (kind_ == Kind::Raw) return;
  // The fields do not say whether a program is a compat one, with other numbers.
  if (!has_bpf_ && cpu_.compat == arch::Cpu::Other && !needs.memory && !needs.stack) {
    const auto entry = symbols::recorded_fields(kernel, {"raw_syscalls", kEvents[0]});
    const auto exit = symbols::recorded_fields(kernel, {"raw_syscalls", kEvents[1]});
    if (entry && exit) {
      kind_ = Kind::Fields;
      fields_ = {*entry, *exit};
      return;
    }
  }
  for (const int end : {0, 1}) functions_[end] = function_offset(kernel, kFunctions[end], has_bpf_);
}

void CallRoute::place(wire::Site& site, bool is_return) const {
  const size_t end = is_return ? 1 : 0;
  const std::string event = fmt::format("raw_syscalls/{}", kEvents[end]);
  site.context = wire::ExecutionContext::SystemCall;
  if (kind_ == Kind::Kprobe) {
    site.kind = wire::Kprobe{.offset = functions_[end], .tracepoint = event};
  } else {
    site.kind = wire::Tracepoint{.name = event, .is_raw = kind_ == Kind::Raw};
  }
}

Node CallRoute::number(bool is_return) const {
  if (kind_ == Kind::Fields) return field(is_return, "id");
  if (kind_ == Kind::Raw && !is_return)
    return word_size_ == sizeof(int32_t) ? as_int(ir::register_word(1)) : ir::register_word(1);
  return saved(cpu_.system_call.saved_number * word_size_, 4, true);
}

Node CallRoute::word(uint32_t which, bool is_return) const {
  if (kind_ == Kind::Fields) return field(false, "args", which);
  if (which > 0 || !is_return) return saved(which * word_size_, word_size_);
  return saved(cpu_.system_call.saved_first_argument * word_size_, word_size_);
}

Node CallRoute::result() const {
  return kind_ == Kind::Raw      ? ir::register_word(1)
         : kind_ == Kind::Fields ? field(true, "ret")
                                 : saved(0, word_size_);
}

Node CallRoute::is_compat() const {
  return ir::binary(Op::BitAnd, saved(cpu_.registers.status * word_size_, word_size_),
                    ir::number(cpu_.system_call.compat_status));
}

// ftrace reads before it filters, and loses a hit whose string has no NUL within a page.
void CallRoute::bound(Node& read, uint32_t string_size) const {
  Node& length = read.args[1];
  if (has_bpf_ || length.op != Op::Number) return;
  length.number = std::min<int64_t>(length.number, string_size - 1);
}

// Both the tracepoints and the functions take the program's registers first.
Node CallRoute::saved(uint32_t offset, uint32_t size, bool is_signed) const {
  return ir::read_certain(ir::register_word(0), offset, size, false, is_signed);
}

Node CallRoute::field(bool is_return, std::string_view name, uint32_t element) const {
  const auto& fields = fields_[is_return ? 1 : 0];
  const auto found = std::ranges::find(fields, name, &symbols::EventField::name);
  if (found == fields.end() || found->size < (element + 1) * word_size_) {
    throw Failure(fmt::format("this kernel's raw_syscalls events have no field '{}'", name));
  }
  return {.op = Op::Field,
          .type = Type::Long,
          .index = found->offset + element * word_size_,
          .number = word_size_,
          .is_signed = name != "args"};
}

}  // namespace boardtap::compile::lowering
