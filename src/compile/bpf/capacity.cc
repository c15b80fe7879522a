#include "compile/bpf/capacity.h"

#include <algorithm>

namespace boardtap::compile::bpf {

Capacities::Capacities(const ir::Function& code, uint32_t string_size)
    : string_size_(string_size), locals_(code.locals.size(), 1) {
  // Without a loop, an assignment sees only those before it, so one pass in order is enough.
  const auto assign = [&](const auto& self, const Node& node, bool repeated) -> void {
    for (const Node& arg : node.args) self(self, arg, repeated || node.op == Op::Loop);
    if (node.op != Op::SetLocal || code.locals[node.index] != Type::String) return;
    locals_[node.index] = repeated ? string_size_ : std::max(locals_[node.index], of(node.args[0]));
  };
  assign(assign, code.body, false);
  // Afterwards `of` may overestimate, as for `s .= "x"`. What it then copies is cut to fit, and
  // the part that is cut cannot be there.
}

uint32_t Capacities::of(const Node& string) const {
  const auto limited = [&](int64_t bytes) {
    return static_cast<uint32_t>(std::clamp<int64_t>(bytes, 1, string_size_));
  };
  switch (string.op) {
    case Op::String:
      return limited(static_cast<int64_t>(string.text.size()) + 1);
    case Op::Local:
      return locals_[string.index];
    case Op::Concat:
      return limited(int64_t{of(string.args[0])} + of(string.args[1]) - 1);
    case Op::If:
      return std::max(of(string.args[1]), of(string.args[2]));
    case Op::Sequence:
    case Op::Capture:
      return of(string.args.back());
    case Op::FieldText:
      return string.number == 0 ? string_size_ : limited(string.number + 1);
    case Op::ReadString: {
      const Node& length = string.args[1];
      if (length.op != Op::Number || length.number >= string_size_) return string_size_;
      return limited(length.number + 1);
    }
    default:
      return string.is(Intrinsic::Execname) ? limited(16) : string_size_;
  }
}

}  // namespace boardtap::compile::bpf
