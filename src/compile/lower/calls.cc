// Lowers calls. The library's functions, and those that use $variables, are expanded in place.
#include <fmt/core.h>

#include <ctime>

#include "compile/ir/fold.h"
#include "compile/lower/body.h"
#include "compile/lower/nodes.h"
#include "probes/result_form.h"

namespace boardtap::compile::lowering {

namespace {

// Whether the function only hands its parameters to an intrinsic, each once and in order, so that
// the arguments can take their places.
bool only_forwards(const lang::Function& function) {
  const Stmt& code = unwrapped(function.body.code);
  const bool is_one_expression =
      code.is(StmtKind::Return, StmtKind::Expression) && !code.exprs.empty();
  if (!is_one_expression || code.exprs[0].kind != ExprKind::Intrinsic) return false;
  uint32_t next = 0;
  for (const Expr& arg : code.exprs[0].args) {
    if (arg.is(ExprKind::Number, ExprKind::String)) continue;
    if (arg.kind != ExprKind::Local || arg.index != next++) return false;
  }
  return next == function.parameters;
}

// Boards seldom have a time zone, so it is the workstation's.
tm local_time() {
  const time_t now = std::time(nullptr);
  tm local{.tm_zone = "UTC"};
  ::localtime_r(&now, &local);
  return local;
}

}  // namespace

Typed BodyLowering::call(const Expr& expr) {
  const lang::Function& function = unit_.script().functions[expr.index];
  bool is_active = false;
  for (const Frame* frame = frame_; frame != nullptr; frame = frame->caller) {
    is_active = is_active || frame->function == &function;
  }
  if (unit_.needs_site(expr.index) && is_active) {
    fail(expr.location,
         fmt::format("{}() is recursive, so it cannot use $variables or @entry", function.name),
         {"read them in the probe, and pass them as arguments"});
  }
  if (unit_.needs_site(expr.index) || (function.location.is_shipped() && !is_active)) {
    return expanded_call(expr);
  }
  Nodes args = values(expr.args);
  const Unit::Callee& callee = unit_.callee(expr.index);
  call_depth_ = std::max(call_depth_, callee.finished ? callee.depth : 0);
  return {node_with(Op::Call, function.result, callee.index, std::move(args)), callee.result};
}

Typed BodyLowering::expanded_call(const Expr& expr) {
  const lang::Function& function = unit_.script().functions[expr.index];
  Frame frame{.function = &function};
  if (function.location.is_shipped()) frame.blame = blamed(expr.location);

  Nodes setup;
  bind_arguments(expr, frame, setup);
  // The call may be in a loop, so its locals have to be cleared.
  for (const lang::Local& local : std::span(function.body.locals).subspan(function.parameters)) {
    frame.variables.push_back({saved(ir::zero(local.type), setup)});
  }
  const auto entered = enter(frame);
  Typed body = frame_body();
  return {after(std::move(setup), std::move(body.node)), body.pointer};
}

void BodyLowering::bind_arguments(const Expr& call, Frame& frame, Nodes& setup) {
  Nodes args;
  for (const Expr& arg : call.args) {
    Typed argument = typed(arg);
    args.push_back(std::move(argument.node));
    frame.variables.push_back({.inferred = {argument.pointer}});
  }
  if (!only_forwards(*frame.function)) make_repeatable(args, setup);
  for (uint32_t index = 0; index < args.size(); ++index) {
    const bool is_written = writes_local(frame.function->body.code, index);
    frame.variables[index].read =
        is_written ? saved(std::move(args[index]), setup) : std::move(args[index]);
  }
}

// The body of the current frame's function, as a node whose value is the result.
Typed BodyLowering::frame_body() {
  const lang::Function& function = *frame_->function;
  const Stmt& code = unwrapped(function.body.code);
  if (code.kind == StmtKind::Return && !code.exprs.empty() && function.result != Type::Void) {
    Typed result = typed(code.exprs[0]);
    return {after({step(code)}, std::move(result.node)), result.pointer};
  }

  Nodes steps;
  Node result = ir::nothing();
  if (function.result != Type::Void) {
    result = saved(ir::zero(function.result), steps);
    frame_->result = result.index;
  }
  frame_->return_label = add_label();
  steps.push_back(leavable(frame_->return_label, statement(code)));
  const Inferred& inferred = frame_->inferred_result;
  return {after(std::move(steps), std::move(result)),
          inferred.is_mixed ? std::nullopt : inferred.pointer};
}

Typed BodyLowering::intrinsic(const Expr& expr) {
  const auto id = static_cast<Intrinsic>(expr.index);
  Nodes args = values(expr.args);
  if (site_ != nullptr) {
    // Knowing these now shows that @entry(int_arg(1)) cannot fail, which makes it cheaper.
    static const wire::Site kNever;
    const auto constant = site_constant(id, site_->wire ? *site_->wire : kNever);
    if (constant) return {ir::number(*constant)};
    if (id == Intrinsic::AtCall) return {ir::number(site_->calls ? 1 : 0)};
  }
  switch (id) {
    case Intrinsic::Register:
      return {ir::register_word(static_cast<uint32_t>(literal(args[0], expr)))};
    case Intrinsic::CurrentTask:
      return {ir::make(Op::CurrentTask, Type::Long), PointerType::task()};
    case Intrinsic::KernelNumber:
    case Intrinsic::UserNumber:
      return {ir::read_number(std::move(args[0]), literal(args[1], expr),
                              id == Intrinsic::UserNumber, literal(args[2], expr) != 0)};
    case Intrinsic::KernelString:
    case Intrinsic::UserString: {
      Node read = node_with(Op::ReadString, Type::String, 0, std::move(args));
      read.user = id == Intrinsic::UserString;
      return {std::move(read)};
    }
    case Intrinsic::ResultForm:
      if (site_ == nullptr) return {ir::number(probes::kUnknownResult)};
      return {ir::number(probes::result_form(*site_, unit_.kernel()))};
    case Intrinsic::NamedProcess:
      return {named_process(expr)};
    case Intrinsic::InKernel:
      return {ir::number(site_ != nullptr && site_->in_kernel() ? 1 : 0)};
    case Intrinsic::Refuse:
      fail(expr.location, args[0].text, {args[1].text});
    case Intrinsic::LongestString:
      return {ir::number(unit_.program().limits.string_size - 1)};
    case Intrinsic::ZoneOffset:
      return {ir::number(-local_time().tm_gmtoff)};
    case Intrinsic::ZoneName:
      return {unit_.string(local_time().tm_zone)};
    default:
      break;
  }
  Node node = ir::intrinsic(id);
  node.args = std::move(args);
  return {std::move(node)};
}

int64_t BodyLowering::literal(const Node& node, const Expr& call) const {
  if (node.op != Op::Number) {
    fail(call.location, fmt::format("{}() needs a constant here",
                                    wire::info(static_cast<Intrinsic>(call.index)).name));
  }
  return node.number;
}

}  // namespace boardtap::compile::lowering
