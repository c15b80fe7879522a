// Lowers what only a tracepoint has: recorded fields, $$name, and the choice of its trigger.
#include <fmt/core.h>

#include "compile/lower/body.h"
#include "compile/lower/finish.h"
#include "compile/lower/nodes.h"

namespace boardtap::compile::lowering {

using symbols::EventField;

namespace {

// As a number it stands for the text's address, until finish_tracepoint() sees what reads it.
Node text_of(const EventField& field, Type type) {
  return {.op = Op::FieldText,
          .type = type,
          .index = field.offset,
          .number = field.kind == EventField::Kind::Text ? field.size : 0,
          .text = type == Type::Long ? field.name : ""};
}

Node number_of(const EventField& field, uint32_t element) {
  const uint32_t size = field.size / field.count;
  return {.op = Op::Field,
          .type = Type::Long,
          .index = field.offset + element * size,
          .number = size,
          .is_signed = field.is_signed};
}

bool is_text_address(const Node& node) {
  return node.op == Op::FieldText && node.type == Type::Long;
}

// kernel_string($comm) reads the same in a script whether $comm is an argument or a field.
void read_text(Node& node) {
  if (node.op != Op::ReadString || node.user || !is_text_address(node.args[0])) return;
  Node text = std::move(node.args[0]);
  text.type = Type::String;
  text.text.clear();
  Node length = std::move(node.args[1]);
  const bool is_whole = length.op == Op::Number && length.number >= INT32_MAX;
  node = is_whole
             ? std::move(text)
             : ir::intrinsic(Intrinsic::Substr, std::move(text), ir::number(0), std::move(length));
}

}  // namespace

bool BodyLowering::is_recorded(const Expr& chain) {
  if (!tracepoint() || chain_root(chain).kind != ExprKind::Context) {
    return false;
  }
  return !tracepoint()->variables().scope;
}

Node BodyLowering::recorded_number(const Expr& chain) {
  const EventField& field = tracepoint()->field(chain_root(chain).text.substr(1));
  const bool is_alone = chain.kind == ExprKind::Context;
  if (is_alone && field.kind == EventField::Kind::Number) return number_of(field, 0);
  if (is_alone && field.is_text()) return placed(text_of(field, Type::Long), chain.location);

  const std::string title = fmt::format("'${}' is a recorded {}", field.name, field.type);
  if (field.kind != EventField::Kind::Numbers) {
    throw Unreadable(is_alone ? Reason::NotANumber : Reason::NoDebugInfo,
                     title + (is_alone ? ", not a number" : ", which cannot be followed"),
                     {"the tracepoint's own arguments are not used, since " +
                      tracepoint()->variables().why_fields});
  }
  if (chain.kind == ExprKind::Element && chain.args[0].kind == ExprKind::Context) {
    const Node index = value(chain.args[1]);
    if (index.op == Op::Number && index.number >= 0 && index.number < field.count) {
      return number_of(field, static_cast<uint32_t>(index.number));
    }
  }
  throw Unreadable(Reason::NotANumber, title,
                   {fmt::format("read one of ${0}[0] to ${0}[{1}]", field.name, field.count - 1)});
}

std::optional<Node> BodyLowering::recorded_text(const Expr& expr) {
  try {
    if (expr.kind == ExprKind::Pretty) {
      if (!is_recorded(expr.args[0])) return std::nullopt;
      Node read = recorded_number(expr.args[0]);
      if (!is_text_address(read)) {
        return ir::indexed(Op::Format, Type::String, unit_.format(read.is_signed ? "%d" : "%u"),
                           std::move(read));
      }
      return ir::intrinsic(Intrinsic::Escape, text_of(tracepoint()->field(read.text), Type::String),
                           ir::number(0), ir::number(1));
    }
    if (!tracepoint()) return std::nullopt;
    if (expr.text == "$$name") return unit_.string(tracepoint()->event().name);
    if (expr.text == "$$system") return unit_.string(tracepoint()->event().system);
    if (expr.text != "$$parms" && expr.text != "$$vars") {
      throw Unreadable(Reason::NotDefined, fmt::format("there is no '{}' here", expr.text),
                       {"a tracepoint has $$name, $$system, $$parms and $$vars"});
    }
    if (tracepoint()->variables().scope) return std::nullopt;
  } catch (const Unreadable& cause) {
    throw Unresolved(blamed(expr.location), cause);
  }

  std::string format;
  Nodes args;
  for (const EventField& field : tracepoint()->variables().fields) {
    format += (format.empty() ? "" : " ") + field.name;
    if (field.kind == EventField::Kind::Number) {
      format += expr.number == 0 ? "=%#x" : field.is_signed ? "=%d" : "=%u";
      args.push_back(number_of(field, 0));
    } else if (field.is_text()) {
      format += "=\"%s\"";
      args.push_back(text_of(field, Type::String));
    } else {
      format += field.kind == EventField::Kind::Numbers ? "=[...]" : "=?";
    }
  }
  return node_with(Op::Format, Type::String, unit_.format(format), std::move(args));
}

void finish_tracepoint(ir::Handler& handler, probes::Tracepoint& tracepoint, Places& places,
                       bool needs_stack) {
  Node& body = handler.code.body;
  if (!tracepoint.has_looked() && !needs_stack) return;
  const probes::Tracepoint::Variables& variables = tracepoint.variables();
  // A copy can have a constant for an argument, and so can differ with nothing left to read.
  const bool has_copies = variables.is_copy || !variables.copies.empty();
  if (!has_copies && !needs_stack && !ir::contains(body, Op::Register, Op::Field, Op::FieldText)) {
    return;
  }

  ir::rewrite(body, read_text);
  ir::for_each(body, [&](const Node& node) {
    if (!is_text_address(node)) return;
    throw lang::ScriptError(places.diagnostic(
        node.place, fmt::format("'${}' is recorded text, which has no address", node.text),
        {fmt::format("read it with kernel_string(${})", node.text)}));
  });

  handler.site.kind = variables.site.kind;
  if (!variables.selector) return;
  Node own{.op = Op::KernelAddress, .type = Type::Long, .number = variables.selector->bytes};
  body = ir::when(ir::binary(Op::Equal, ir::register_word(0), std::move(own)), std::move(body));
}

}  // namespace boardtap::compile::lowering
