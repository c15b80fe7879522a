// Lowers the context expressions that give text: $x$, $$vars and their kin.
#include <fmt/core.h>

#include "compile/lower/body.h"
#include "compile/lower/nodes.h"
#include "probes/tracepoint.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/values/pretty.h"

namespace boardtap::compile::lowering {

using symbols::Value;
using Kind = symbols::Type::Kind;

// The string in quotes, from the kernel or the process. If neither has it, its address.
Node BodyLowering::quoted_string(Node address, uint64_t length, bool in_program,
                                 const lang::Location& location) {
  Nodes setup;
  const Node pointer = saved(std::move(address), setup);
  const uint32_t text = add_local(Type::String);
  Node choice =
      ir::set_local(text, ir::indexed(Op::Format, Type::String, unit_.format("%p"), pointer));
  for (const bool user : {true, false}) {
    if (!user && in_program) continue;
    Node read =
        ir::make(Op::ReadString, Type::String, pointer, ir::number(static_cast<int64_t>(length)));
    read.user = user;
    Node quoted = ir::intrinsic(Intrinsic::Escape, placed(std::move(read), location), ir::number(0),
                                ir::number(1));
    choice = ir::attempt(ir::set_local(text, std::move(quoted)), std::move(choice));
  }
  setup.push_back(std::move(choice));
  return after(std::move(setup), ir::local(text, Type::String));
}

Node BodyLowering::pretty(const Expr& expr) {
  if (std::optional<Node> text = recorded_text(expr)) return std::move(*text);
  if (is_read_at_entry(expr.args[0])) return at_entry(expr, expr.location).node;
  Nodes setup;
  Value shown = access(expr.args[0], setup);
  const symbols::ElfImage& file = shown.type().debug_info().file();
  Nodes reads;
  try {
    // The chain that leads to a pointer is followed once, and not for each member.
    if (shown.type().kind() == Kind::Pointer) {
      shown = Value::computed(
          shown.type(), operand(location_expression(shown.number(), expr.location, file), reads),
          "");
    }
  } catch (const Unreadable& cause) {
    throw Unresolved(blamed(expr.location), cause);
  }
  const symbols::Pretty layout =
      symbols::pretty(shown, expr.number > 1, unit_.program().limits.string_size - 1);

  Nodes args;
  for (const symbols::Pretty::Argument& argument : layout.arguments) {
    Node arg = location_expression(argument.value, expr.location, file);
    if (argument.string_length) {
      arg =
          quoted_string(std::move(arg), *argument.string_length, file.is_program(), expr.location);
    }
    args.push_back(std::move(arg));
  }
  const uint32_t text = add_local(Type::String);
  reads.push_back(ir::set_local(
      text, node_with(Op::Format, Type::String, unit_.format(layout.format), std::move(args))));
  setup.push_back(
      ir::attempt(in_order(std::move(reads)), ir::set_local(text, unit_.string("ERROR"))));
  return after(std::move(setup), ir::local(text, Type::String));
}

std::vector<symbols::Variable> BodyLowering::variables_named_by(const Expr& expr) {
  if (tracepoint()) return tracepoint()->variables().arguments;
  try {
    const symbols::Scope& function = scope(expr);
    if (expr.text == "$$locals") return function.locals();
    if (expr.text == "$$return") {
      if (!site_->is_return()) {
        throw Unreadable(Reason::NotDefined, "'$$return' has a value only in a .return probe");
      }
      const std::optional<symbols::Variable> result = function.result();
      return result ? std::vector{*result} : std::vector<symbols::Variable>();
    }
    std::vector<symbols::Variable> variables = function.parameters();
    if (expr.text == "$$parms") return variables;
    for (const symbols::Variable& local : function.locals()) variables.push_back(local);
    return variables;
  } catch (const Unreadable& cause) {
    throw Unresolved(blamed(expr.location), cause);
  }
}

Node BodyLowering::context_text(const Expr& expr) {
  if (std::optional<Node> text = recorded_text(expr)) return std::move(*text);
  if (std::optional<Node> text = marker_text(expr)) return std::move(*text);
  if (expr.text != "$$parms" && expr.text != "$$vars" && expr.text != "$$locals" &&
      expr.text != "$$return") {
    fail(expr.location, fmt::format("there is no '{}' here", expr.text),
         {"a function's probe has $$parms, $$locals, $$vars and $$return"});
  }
  std::string format;
  Nodes args;
  for (const symbols::Variable& variable : variables_named_by(expr)) {
    if (!format.empty()) format += ' ';
    for (const char c : variable.name) format.append(c == '%' ? 2 : 1, c);
    Expr read{.kind = ExprKind::Context,
              .type = Type::Long,
              .text = "$" + variable.name,
              .location = expr.location};
    if (expr.number != 0) {
      read = {.kind = ExprKind::Pretty,
              .type = Type::String,
              .number = expr.number,
              .args = {read},
              .location = expr.location};
    }
    const Kind kind = variable.type.kind();
    if (expr.number == 0 && (kind == Kind::Record || kind == Kind::Array)) {
      format += kind == Kind::Record ? "={...}" : "=[...]";
    } else if (why_unresolved(read)) {
      format += "=?";
    } else {
      format += expr.number == 0 ? "=%#x" : "=%s";
      args.push_back(value(read));
    }
  }
  return node_with(Op::Format, Type::String, unit_.format(format), std::move(args));
}

}  // namespace boardtap::compile::lowering
