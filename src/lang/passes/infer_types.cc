// Infers types in one walk, which unifies the type variables of whatever must have the same type.
#include <fmt/core.h>

#include <optional>
#include <utility>

#include "lang/analysis/build.h"
#include "lang/analysis/printing.h"
#include "lang/analysis/type_variables.h"
#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"
#include "wire/runtime/format.h"

namespace boardtap::lang {
namespace {

Type type_of_letter(char letter) {
  if (letter == 'v') return Type::Void;
  return letter == 's' ? Type::String : Type::Long;
}

Type operand_type(Operator op) { return op == Operator::Concat ? Type::String : Type::Long; }

bool returns_value(const Function& function) {
  bool found = function.result != Type::Void;
  each_stmt(function.body.code, [&](const Stmt& stmt) {
    found = found || (stmt.kind == StmtKind::Return && !stmt.exprs.empty());
  });
  return found;
}

class Inference {
 public:
  explicit Inference(Program& program) : program_(program) {}

  void run() {
    for (Global& global : program_.globals) {
      Variable& added = globals_.emplace_back();
      added.value = declare(global.description.type, global.location);
      for (Type& key : global.description.keys) added.keys.push_back(declare(key, global.location));
    }
    for (Function& function : program_.functions) {
      Frame& frame = functions_.emplace_back(frame_of(function.body));
      if (returns_value(function)) frame.result = declare(function.result, function.location);
    }
    // The library goes first, so that a conflict shows in the user's code.
    for (const bool in_library : {true, false}) {
      for (size_t index = 0; index < functions_.size(); ++index) {
        Function& function = program_.functions[index];
        if (function.location.in_library() == in_library) walk(function.body, functions_[index]);
      }
      for (Handler& handler : program_.handlers) {
        if (handler.location.in_library() == in_library) walk(handler.body, frame_of(handler.body));
      }
    }
    finish();
  }

 private:
  struct Variable {
    TypeVar value = 0;
    std::vector<TypeVar> keys;
  };
  struct Frame {
    std::vector<TypeVar> locals;
    std::optional<TypeVar> result;
  };

  TypeVar declare(Type& type, const Location& location) {
    return bind(type, vars_.add(type, location));
  }

  TypeVar bind(Type& type, TypeVar var) {
    bound_.emplace_back(&type, var);
    return var;
  }

  Frame frame_of(Body& body) {
    Frame frame;
    for (Local& local : body.locals) frame.locals.push_back(declare(local.type, local.location));
    return frame;
  }

  void walk(Body& body, const Frame& frame) {
    frame_ = &frame;
    each_stmt(body.code, [&](Stmt& stmt) { statement(stmt); });
    frame_ = nullptr;
  }

  // What nothing settles is only ever 0 or "", and which of them shows only if it is printed.
  void finish() {
    for (const auto& [printed, var] : printed_) {
      if (vars_.type(var) != Type::Void) continue;
      throw ScriptError(
          printed->location,
          fmt::format("cannot tell whether {} is a number or a string", subject(*printed)),
          {printed->kind == ExprKind::Call ? "the function returns nothing of either type"
                                           : "nothing gives it a value"});
    }
    for (const auto& [type, var] : bound_) {
      *type = vars_.type(var) == Type::Void ? Type::Long : vars_.type(var);
    }
    each_body(program_, [](Body& body) {
      each_expr(body.code, [](Expr& expr) {
        if (expr.kind == ExprKind::Print && awaits_types(expr)) complete_format(expr);
      });
    });
    for (Function& function : program_.functions) fill_returns(function);
  }

  static void fill_returns(Function& function) {
    if (function.result == Type::Void) return;
    each_stmt(function.body.code, [&](Stmt& stmt) {
      if (stmt.kind != StmtKind::Return || !stmt.exprs.empty()) return;
      stmt.exprs.push_back(function.result == Type::Long ? build::number(0, stmt.location)
                                                         : build::string("", stmt.location));
    });
  }

  void statement(Stmt& stmt) {
    std::vector<Expr>& exprs = stmt.exprs;
    switch (stmt.kind) {
      case StmtKind::Expression:
      case StmtKind::Delete:
        return discard(exprs[0]);
      case StmtKind::If:
        return require(exprs[0], Type::Long);
      case StmtKind::Loop:
        discard(exprs[0]);
        require(exprs[1], Type::Long);
        return discard(exprs[2]);
      case StmtKind::Foreach:
        return foreach_statement(stmt);
      case StmtKind::Return:
        if (!exprs.empty() && frame_->result) unify(exprs[0], *frame_->result);
        return;
      case StmtKind::Try:
        return require(exprs[0], Type::String);
      default:
        return;
    }
  }

  void foreach_statement(Stmt& stmt) {
    Expr& array = stmt.exprs[0];
    discard(array);
    require(stmt.exprs[1], Type::Long);
    if (array.kind == ExprKind::Histogram) {
      require(stmt.exprs[2], Type::Long);
      return require(stmt.exprs[3], Type::Long);
    }
    const Variable& global = globals_[array.index];
    unify(stmt.exprs[2], global.value);
    for (size_t key = 0; key < global.keys.size(); ++key) {
      unify(stmt.exprs[3 + key], global.keys[key]);
    }
  }

  void require(Expr& expr, Type type) {
    if (!expr.is_any()) vars_.require(expr, value(expr), type);
  }

  void unify(Expr& expr, TypeVar wanted) {
    if (!expr.is_any()) vars_.unify(expr, value(expr), wanted);
  }

  void discard(Expr& expr) {
    // The right side of `a && print(b)` has no value, and as a statement needs none.
    if (expr.kind == ExprKind::Binary && (expr.op == Operator::And || expr.op == Operator::Or) &&
        expr.args[1].kind == ExprKind::Print && expr.args[1].type == Type::Void) {
      const ptrdiff_t idle_arm = std::exchange(expr.op, Operator::None) == Operator::And ? 2 : 1;
      expr.kind = ExprKind::Conditional;
      expr.args.insert(expr.args.begin() + idle_arm, build::number(0, expr.location));
    }
    if (expr.kind != ExprKind::Conditional) {
      infer(expr);
      return;
    }
    require(expr.args[0], Type::Long);
    discard(expr.args[1]);
    discard(expr.args[2]);
  }

  TypeVar value(Expr& expr) {
    if (const std::optional<TypeVar> var = infer(expr)) return *var;
    if (expr.kind == ExprKind::Call) {
      // A function with no `return` gives 0 or "", whichever its callers need.
      Function& callee = program_.functions[expr.index];
      const TypeVar result = declare(callee.result, callee.location);
      functions_[expr.index].result = result;
      return bind(expr.type, result);
    }
    std::vector<std::string> notes;
    if (expr.is(ExprKind::Print, ExprKind::PrintHistogram)) {
      notes.emplace_back("sprint(), sprintf() and so on return the text as a string");
    }
    throw ScriptError(expr.location, "this gives no value", std::move(notes));
  }

  // Nothing for an expression that has no value.
  std::optional<TypeVar> infer(Expr& expr) {
    const std::optional<TypeVar> var = slot_of(expr);
    if (var) bind(expr.type, *var);
    return var;
  }

  std::optional<TypeVar> slot_of(Expr& expr) {
    std::vector<Expr>& args = expr.args;
    switch (expr.kind) {
      case ExprKind::Any:
        return std::nullopt;
      case ExprKind::Local:
        return frame_->locals[expr.index];
      case ExprKind::Global:
        for (size_t key = 0; key < args.size(); ++key) {
          unify(args[key], globals_[expr.index].keys[key]);
        }
        return globals_[expr.index].value;
      case ExprKind::String:
      case ExprKind::ContextText:
      case ExprKind::Pretty:
        return operation(expr, Type::Long, Type::String);
      case ExprKind::Binary:
        if (!is_comparison(expr.op)) {
          return operation(expr, operand_type(expr.op), operand_type(expr.op));
        }
        alike(args[0], args[1]);
        return known(expr, Type::Long);
      case ExprKind::Assign:
        if (expr.op == Operator::None) return alike(args[0], args[1]);
        return operation(expr, operand_type(expr.op), operand_type(expr.op));
      case ExprKind::Conditional:
        require(args[0], Type::Long);
        return alike(args[1], args[2]);
      case ExprKind::ChooseDefined:
        return alike(args[0], args[1]);
      case ExprKind::Entry:
        return value(args[0]);
      case ExprKind::Match:
        return operation(expr, Type::String, Type::Long);
      case ExprKind::In:
      case ExprKind::Defined:
      case ExprKind::Sample:
      case ExprKind::Extract:
      case ExprKind::Bucket:
        return on_first(expr, Type::Long);
      case ExprKind::Histogram:
        return on_first(expr, Type::Void);
      case ExprKind::PrintHistogram:
        return on_first(expr, expr.type);
      case ExprKind::Call:
        return call(expr);
      case ExprKind::Intrinsic:
        return intrinsic(expr);
      case ExprKind::Print:
        return print(expr);
      default:
        return operation(expr, Type::Long, Type::Long);
    }
  }

  std::optional<TypeVar> known(const Expr& expr, Type type) {
    if (type == Type::Void) return std::nullopt;
    return vars_.add(type, expr.location);
  }

  std::optional<TypeVar> operation(Expr& expr, Type operands, Type result) {
    for (Expr& arg : expr.args) require(arg, operands);
    return known(expr, result);
  }

  // The first operand may be anything, and the others are numbers.
  std::optional<TypeVar> on_first(Expr& expr, Type result) {
    infer(expr.args[0]);
    for (Expr& arg : std::span(expr.args).subspan(1)) require(arg, Type::Long);
    return known(expr, result);
  }

  TypeVar alike(Expr& first, Expr& second) {
    const TypeVar var = value(first);
    unify(second, var);
    return var;
  }

  std::optional<TypeVar> call(Expr& expr) {
    const Frame& callee = functions_[expr.index];
    for (size_t index = 0; index < expr.args.size(); ++index) {
      unify(expr.args[index], callee.locals[index]);
    }
    return callee.result;
  }

  std::optional<TypeVar> intrinsic(Expr& expr) {
    const std::string_view letters = wire::info(static_cast<wire::Intrinsic>(expr.index)).signature;
    for (size_t index = 0; index < expr.args.size(); ++index) {
      require(expr.args[index], type_of_letter(letters[index + 1]));
    }
    return known(expr, type_of_letter(letters[0]));
  }

  std::optional<TypeVar> print(Expr& expr) {
    if (awaits_types(expr)) {
      for (Expr& arg : expr.args) {
        const TypeVar var = value(arg);
        printed_.emplace_back(&arg, var);
      }
    } else {
      const wire::Format format = value_or_throw(wire::parse_format(expr.text));
      for (size_t index = 0; index < expr.args.size(); ++index) {
        require(expr.args[index], format.arguments[index]);
      }
    }
    return known(expr, expr.type);
  }

  Program& program_;
  TypeVariables vars_;
  std::vector<Variable> globals_;
  std::vector<Frame> functions_;
  const Frame* frame_ = nullptr;
  std::vector<std::pair<Type*, TypeVar>> bound_;  // Where each type goes once it is known.
  std::vector<std::pair<const Expr*, TypeVar>> printed_;
};

}  // namespace

void infer_types(Program& program, const PassContext&) { Inference(program).run(); }

}  // namespace boardtap::lang
