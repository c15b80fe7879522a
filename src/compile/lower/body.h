// Lowers the body of one handler or function, with the calls that are expanded into it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compile/ir/ir.h"
#include "compile/lower/unit.h"
#include "lang/program.h"
#include "probes/site.h"
#include "symbols/user/program.h"
#include "symbols/values/value.h"

namespace boardtap::compile::lowering {

class EntryValues;

class BodyLowering {
 public:
  // `owner` takes the blame for library text that no call of the user's led to. A function has no
  // `site`, and only a return probe has `entry`.
  BodyLowering(Unit& unit, std::string name, const lang::Location& owner,
               const probes::Site* site = nullptr, EntryValues* entry = nullptr);

  ir::Node handler_body(const lang::Body& body);
  Typed function_body(const lang::Function& function);
  // An expression that uses no local. Everything in it is blamed on `blame`, if there is one.
  Typed lone_expression(const lang::Expr& expr, const std::optional<lang::Location>& blame);

  uint32_t add_local(ir::Type type);
  uint32_t call_depth() const { return call_depth_; }
  ir::Function finish(ir::Node body);

 private:
  using Nodes = std::vector<ir::Node>;

  // What is known of the C type of a local, or of a function's result.
  struct Inferred {
    std::optional<PointerType> pointer;
    bool is_mixed = false;                   // It is given pointers of more than one type.
    std::optional<lang::Location> followed;  // Where -> or [] relies on `pointer`.
  };

  struct Variable {
    ir::Node read;  // A Local. For a parameter that is never written, perhaps the argument itself.
    Inferred inferred;
  };

  // One body of script code.
  struct Frame {
    const lang::Function* function = nullptr;
    Frame* caller = nullptr;
    std::vector<Variable> variables;
    std::optional<lang::Location> blame;  // The user's call that led into boardtap's library.
    uint32_t result = ir::kNone;
    Inferred inferred_result;
    uint32_t return_label = ir::kNone;
    uint32_t next_label = ir::kNone;
    uint32_t break_label = ir::kNone;
    uint32_t continue_label = ir::kNone;
  };

  // Makes a frame the current one for as long as it lives.
  class Entered {
   public:
    Entered(BodyLowering& code, Frame& frame) : code_(code) {
      frame.caller = std::exchange(code.frame_, &frame);
    }
    Entered(const Entered&) = delete;
    Entered& operator=(const Entered&) = delete;
    ~Entered() { code_.frame_ = code_.frame_->caller; }

   private:
    BodyLowering& code_;
  };

  // body.cc
  lang::Location blamed(const lang::Location& location) const;
  ir::Node placed(ir::Node node, const lang::Location& location);
  [[noreturn]] void fail(const lang::Location& location, std::string message,
                         std::vector<std::string> notes = {}) const;
  ir::Node saved(ir::Node value, Nodes& setup);
  void make_repeatable(Nodes& values, Nodes& setup);
  uint32_t add_label() { return labels_++; }

  // statements.cc
  ir::Node statement(const lang::Stmt& stmt);
  ir::Node uncounted(const lang::Stmt& stmt);
  ir::Node step(const lang::Stmt& stmt);
  ir::Node if_statement(const lang::Stmt& stmt);
  ir::Node loop(const lang::Stmt& stmt);
  ir::Node iteration(const lang::Stmt& loop, uint32_t break_label);
  ir::Node foreach_entry(const lang::Stmt& stmt);
  ir::Node foreach_bucket(const lang::Stmt& stmt);
  ir::Node return_statement(const lang::Stmt& stmt);
  ir::Node delete_statement(const lang::Expr& variable);
  ir::Node try_statement(const lang::Stmt& stmt);
  ir::Node overload(const lang::Stmt& stmt);

  // expressions.cc
  Typed typed(const lang::Expr& expr);
  ir::Node value(const lang::Expr& expr) { return typed(expr).node; }
  ir::Node effect(const lang::Expr& expr);
  Nodes values(std::span<const lang::Expr> exprs);
  ir::Node operation(const lang::Expr& expr);
  ir::Node unary(const lang::Expr& expr);
  ir::Node logical(const lang::Expr& expr);
  Typed conditional(const lang::Expr& expr);
  Nodes keys(const lang::Expr& global);
  ir::Node on_global(ir::Op op, ir::Type type, const lang::Expr& global, Nodes args);
  ir::Node on_histogram(ir::Op op, ir::Type type, const lang::Expr& histogram, Nodes args);

  // assignments.cc
  Typed assignment(const lang::Expr& expr, bool is_used);
  Typed plain_assignment(const lang::Expr& expr, bool is_used);
  ir::Node update(const lang::Expr& expr, bool is_used);
  ir::Node load(const lang::Expr& variable, Nodes its_keys);
  ir::Node store(const lang::Expr& variable, Nodes keys_and_value);
  void infer(Inferred& inferred, const std::optional<PointerType>& pointer);

  // printing.cc
  class Printer;
  ir::Node print(const lang::Expr& expr);

  // calls.cc
  Typed call(const lang::Expr& expr);
  Typed expanded_call(const lang::Expr& expr);
  void bind_arguments(const lang::Expr& call, Frame& frame, Nodes& setup);
  Typed frame_body();
  Typed intrinsic(const lang::Expr& expr);
  int64_t literal(const ir::Node& node, const lang::Expr& call) const;

  // context.cc
  Typed context(const lang::Expr& expr);
  bool is_read_at_entry(const lang::Expr& chain);
  symbols::Value access(const lang::Expr& expr, Nodes& setup);
  symbols::Value named_variable(const lang::Expr& expr);
  symbols::Value global_variable(const lang::Expr& var);
  std::string type_places(const lang::Expr& cast);
  symbols::Value followed(const lang::Expr& expr, Nodes& setup);
  symbols::Expression operand(ir::Node node, Nodes& setup);
  const symbols::Scope& scope(const lang::Expr& user);
  bool names_parameter(const lang::Expr& var);
  ir::Node location_expression(const symbols::Expression& expression,
                               const lang::Location& location, const symbols::Vmlinux& file);
  Typed at_entry(const lang::Expr& expr, const lang::Location& use);
  std::optional<Unresolved::Reason> why_unresolved(const lang::Expr& expr);
  ir::Node register_value(const lang::Expr& expr);

  // context_text.cc
  ir::Node context_text(const lang::Expr& expr);
  std::vector<symbols::Variable> variables_named_by(const lang::Expr& expr);
  ir::Node pretty(const lang::Expr& expr);
  ir::Node quoted_string(ir::Node address, uint64_t length, bool in_program,
                         const lang::Location& location);

  // user_program.cc
  symbols::Program* program_named_by(const lang::Expr& expr);
  symbols::Type program_type(symbols::Program& program, const lang::Expr& cast);
  symbols::Value program_variable(symbols::Program& program, const lang::Expr& var);
  ir::Node program_address(const symbols::Vmlinux& file, int64_t link_address,
                           const lang::Location& location);
  std::optional<ir::Node> marker_argument(const lang::Expr& expr);
  std::optional<ir::Node> marker_text(const lang::Expr& expr);
  ir::Node named_process(const lang::Expr& expr);

  // tracepoint.cc
  bool is_recorded(const lang::Expr& chain);
  ir::Node recorded_number(const lang::Expr& chain);
  // For a Pretty or a ContextText. None unless it is one that only a tracepoint has.
  std::optional<ir::Node> recorded_text(const lang::Expr& expr);

  Unit& unit_;
  lang::Location owner_;
  const probes::Site* site_;
  EntryValues* entry_;
  std::optional<symbols::Scope> scope_;
  ir::Function function_;
  Frame* frame_ = nullptr;
  uint32_t labels_ = 0;
  uint32_t call_depth_ = 0;
};

}  // namespace boardtap::compile::lowering
