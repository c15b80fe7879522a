// Lowers $variables, @cast, @var and their kin into reads of registers and memory.
#include <fmt/core.h>

#include "arch/cpu.h"
#include "compile/lower/body.h"
#include "compile/lower/entry.h"
#include "compile/lower/nodes.h"
#include "probes/tracepoint.h"
#include "probes/user_place.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/kernel/modules.h"

namespace boardtap::compile::lowering {

using symbols::Expression;
using symbols::Value;

namespace {

bool is_local(const Expr& expr) { return expr.kind == ExprKind::Local; }

// Whether 64-bit arithmetic gives a 32-bit address with nothing above it.
bool stays_narrow(const Expression& address) {
  if (address.op != Expression::Op::Add)
    return address.args.empty() || address.op == Expression::Op::Read;
  const int64_t offset = address.args[1].as_constant().value_or(INT64_MAX);
  return offset == static_cast<int32_t>(offset) && stays_narrow(address.args[0]);
}

}  // namespace

// A whole chain, such as $file->f_path->dentry.
Typed BodyLowering::context(const Expr& expr) {
  try {
    if (is_read_at_entry(expr)) return at_entry(expr, expr.location);
    if (is_recorded(expr)) return {recorded_number(expr)};
    if (std::optional<Node> argument = marker_argument(expr)) return {std::move(*argument)};
    Nodes setup;
    const Value found = access(expr, setup);
    Typed result{after(std::move(setup), location_expression(found.number(), expr.location,
                                                             found.type().debug_info().file()))};
    const symbols::Type::Kind kind = found.type().kind();
    if (kind == symbols::Type::Kind::Pointer || kind == symbols::Type::Kind::Array) {
      result.pointer = PointerType(found.type());
    }
    return result;
  } catch (const Unreadable& cause) {
    throw Unresolved(blamed(expr.location), cause);
  }
}

bool BodyLowering::is_read_at_entry(const Expr& chain) {
  if (entry_ == nullptr) return false;
  const Expr& root = chain_root(chain);
  if (root.kind == ExprKind::Context) return root.text != "$return";
  return root.kind == ExprKind::Var && root.module.empty() && names_parameter(root);
}

Value BodyLowering::access(const Expr& expr, Nodes& setup) {
  const auto level = unit_.nest(blamed(expr.location));
  try {
    switch (expr.kind) {
      case ExprKind::Context:
      case ExprKind::Var:
        return named_variable(expr);
      case ExprKind::Cast: {
        symbols::Program* program = program_named_by(expr);
        const symbols::Type type =
            program != nullptr
                ? program_type(*program, expr)
                : unit_.kernel().type(expr.text, type_places(expr), scope_ ? &*scope_ : nullptr);
        return Value::cast(type, operand(value(expr.args[0]), setup));
      }
      case ExprKind::Member:
        return access(expr.args[0], setup).member(expr.text);
      case ExprKind::Element: {
        const Value array = access(expr.args[0], setup);
        return array.element(operand(value(expr.args[1]), setup));
      }
      case ExprKind::AddressOf:
        return access(expr.args[0], setup).address();
      default:
        return followed(expr, setup);
    }
  } catch (const Unreadable& cause) {
    throw Unresolved(blamed(expr.location), cause);
  }
}

// In a module's probe, the user's @cast looks there first.
std::string BodyLowering::type_places(const Expr& cast) {
  if (!cast.module.empty() || site_ == nullptr || !site_->wire ||
      cast.location.written().is_shipped()) {
    return cast.module;
  }
  const symbols::Module* module = unit_.kernel().modules().at(site_->text_offset());
  return module != nullptr ? module->name() + ":kernel" : "";
}

Value BodyLowering::global_variable(const Expr& var) {
  symbols::Kernel& kernel = unit_.kernel();
  if (symbols::Program* program = program_named_by(var)) return program_variable(*program, var);
  if (var.module == "kernel") return kernel.global(var.text);
  if (!var.module.empty()) return kernel.modules().get(var.module).kernel().global(var.text);
  if (site_ == nullptr || !site_->in_kernel() || site_->user) return kernel.global(var.text);

  symbols::Kernel& image = kernel.image_at(site_->text_offset());
  for (const bool in_scope : {true, false}) {
    try {
      if (in_scope && var.text.find('@') == std::string::npos) return scope(var).variable(var.text);
      if (!in_scope && &image != &kernel) return image.global(var.text);
    } catch (const Unreadable& cause) {
      if (cause.reason() != Reason::NotDefined) throw;
    }
  }
  return kernel.global(var.text);
}

Value BodyLowering::named_variable(const Expr& expr) {
  if (expr.kind == ExprKind::Var) return global_variable(expr);
  if (tracepoint()) return tracepoint()->argument(expr.text.substr(1));
  if (expr.text != "$return") return scope(expr).variable(expr.text.substr(1));
  if (site_ != nullptr && !site_->is_return()) {
    throw Unreadable(Reason::NotDefined, "'$return' has a value only when a function returns",
                     {"use it in a .return probe, outside @entry()"});
  }
  return scope(expr).return_value();
}

// A number of the script's that -> or [] is applied to.
Value BodyLowering::followed(const Expr& expr, Nodes& setup) {
  Typed number = typed(expr);
  if (is_local(expr)) {
    Inferred& inferred = frame_->variables[expr.index].inferred;
    inferred.followed = expr.location;
    infer(inferred, inferred.pointer);
  }
  const std::string spelling = is_local(expr) ? expr.text : "this value";
  if (!number.pointer) {
    throw Unreadable(Reason::NotDefined,
                     fmt::format("{} has no known pointer type",
                                 is_local(expr) ? lang::in_quotes(spelling) : spelling),
                     {"say what it points to, as in @cast(VALUE, \"task_struct\")->pid"});
  }
  return Value::computed(number.pointer->get(unit_.kernel()),
                         operand(std::move(number.node), setup), spelling);
}

// A recipe may use an operand many times, so each is held in a local, whose number it goes by.
Expression BodyLowering::operand(Node node, Nodes& setup) {
  if (node.op == Op::Number) return Expression::constant(node.number);
  return Expression::operand(saved(std::move(node), setup).index);
}

const symbols::Scope& BodyLowering::scope(const Expr& use) {
  if (site_ == nullptr) {
    fail(use.location, "a function that a recursive one calls cannot use $variables",
         {"read them in the probe, and pass them as arguments"});
  }
  if (!scope_) scope_ = probes::scope_of(*site_, unit_.kernel());
  return *scope_;
}

bool BodyLowering::names_parameter(const Expr& var) {
  try {
    return scope(var).has_parameter(var.text);
  } catch (const Unreadable& cause) {
    if (cause.reason() != Reason::NotDefined) throw;
    return false;
  }
}

Node BodyLowering::location_expression(const Expression& expression, const lang::Location& location,
                                       const symbols::ElfImage& file) {
  Node node{.type = Type::Long};
  for (const Expression& arg : expression.args)
    node.args.push_back(location_expression(arg, location, file));
  switch (expression.op) {
    case Expression::Op::Constant:
      return ir::number(expression.number);
    case Expression::Op::Operand:
      return ir::local(static_cast<uint32_t>(expression.number), Type::Long);
    case Expression::Op::Register:
      node.op = Op::Register;
      node.index = static_cast<uint32_t>(expression.number);
      break;
    case Expression::Op::TextAddress:
      if (file.is_program()) return program_address(file, expression.number, location);
      node.op = Op::KernelAddress;
      node.number = expression.number;
      break;
    case Expression::Op::Read:
      node.op = Op::ReadNumber;
      node.number = expression.number;
      node.is_signed = expression.is_signed;
      node.user = file.is_program();
      if (file.cpu().cpu != unit_.kernel().identity().cpu && !stays_narrow(expression.args[0])) {
        node.args[0] = ir::binary(Op::BitAnd, std::move(node.args[0]), ir::number(UINT32_MAX));
      }
      break;
    default:
      node.op = operator_cast<Op>(expression.op);
  }
  return placed(std::move(node), location);
}

Typed BodyLowering::at_entry(const Expr& expr, const lang::Location& use) {
  if (entry_ == nullptr) {
    const Unreadable cause(Reason::NotDefined,
                           "@entry() can be used only in a .return probe, and not inside another");
    throw Unresolved(blamed(use), cause);
  }
  if (contains(expr, is_local)) {
    fail(use, "this is read at the function's entry, where the handler's variables have no value",
         {"save the pointer with @entry($NAME), and follow that"});
  }
  return entry_->use(expr, frame_->blame, unit_.places().add(blamed(use)), *this);
}

// Tries the expression, and takes back what it asked to have saved at the function's entry.
std::optional<Reason> BodyLowering::why_unresolved(const Expr& expr) {
  const size_t saved_before = entry_ == nullptr ? 0 : entry_->size();
  std::optional<Reason> reason;
  try {
    typed(expr);
  } catch (const Unresolved& error) {
    // With no vmlinux nobody can tell, and only the library knows a right way to do without.
    if (error.reason() == Reason::NoDebugInfo && !expr.location.written().is_shipped()) throw;
    reason = error.reason();
  }
  if (entry_ != nullptr) entry_->truncate(saved_before);
  return reason;
}

Node BodyLowering::register_value(const Expr& expr) {
  if (expr.text != "@kregister" && !user()) {
    fail(expr.location, "a process's registers can be read only in a process probe",
         {"@kregister() reads those of the probed kernel function"});
  }
  if (tracepoint()) fail(expr.location, "a tracepoint has no registers");
  const arch::Architecture* cpu =
      user() ? &user()->program->file().cpu() : arch::architecture(unit_.kernel().identity().cpu);
  if (cpu == nullptr) fail(expr.location, expr.text + "() needs an ARM board");
  if (expr.number < 0 || expr.number > cpu->registers.last_general) {
    fail(expr.location, fmt::format("{} has no register {}", cpu->name, expr.number),
         {fmt::format("its registers are numbered from 0 to {}", cpu->registers.last_general)});
  }
  return ir::register_word(static_cast<uint32_t>(expr.number));
}

}  // namespace boardtap::compile::lowering
