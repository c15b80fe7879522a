// Lowers the body of one handler or function, with the calls that are expanded into it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compile/ir/build.h"
#include "compile/lower/syntax.h"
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

  Node handler_body(const lang::Body& body);
  Typed function_body(const lang::Function& function);
  // An expression that uses no local. Everything in it is blamed on `blame`, if there is one.
  Typed lone_expression(const Expr& expr, const std::optional<lang::Location>& blame);

  uint32_t add_local(Type type) { return ir::add_local(function_, type); }
  uint32_t call_depth() const { return call_depth_; }
  ir::Function finish(Node body);

 private:
  using Nodes = std::vector<Node>;

  // What is known of the C type of a local, or of a function's result.
  struct Inferred {
    std::optional<PointerType> pointer;
    bool is_mixed = false;                   // It is given pointers of more than one type.
    std::optional<lang::Location> followed;  // Where -> or [] relies on `pointer`.
  };

  struct Variable {
    Node read;  // A Local. For a parameter that is never written, perhaps the argument itself.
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

  // body.cc
  ScopedValue<Frame*> enter(Frame& frame);
  void add_locals(const lang::Body& body);
  lang::Location blamed(const lang::Location& location) const;
  Node placed(Node node, const lang::Location& location);
  [[noreturn]] void fail(const lang::Location& location, std::string message,
                         std::vector<std::string> notes = {}) const;
  Node saved(Node value, Nodes& setup);
  void make_repeatable(Nodes& values, Nodes& setup);
  uint32_t add_label() { return labels_++; }
  // Each is null unless there is a site of that kind.
  probes::Tracepoint* tracepoint() const { return site_ ? site_->tracepoint.get() : nullptr; }
  const probes::UserPlace* user() const { return site_ ? site_->user.get() : nullptr; }

  // statements.cc
  Node statement(const Stmt& stmt);
  Node uncounted(const Stmt& stmt);
  Node step(const Stmt& stmt);
  Node branch(const Expr& test, const std::function<Node(bool)>& arm);
  Node loop(const Stmt& stmt);
  Node iteration(const Stmt& loop, uint32_t break_label);
  Node foreach_entry(const Stmt& stmt);
  Node foreach_bucket(const Stmt& stmt);
  Node return_statement(const Stmt& stmt);
  Node delete_statement(const Expr& variable);
  Node try_statement(const Stmt& stmt);
  Node overload(const Stmt& stmt);

  // expressions.cc
  Typed typed(const Expr& expr);
  Node value(const Expr& expr) { return typed(expr).node; }
  Node effect(const Expr& expr);
  Nodes values(std::span<const Expr> exprs);
  Node operation(const Expr& expr);
  Node unary(const Expr& expr);
  Node logical(const Expr& expr);
  Typed conditional(const Expr& expr);
  Nodes keys(const Expr& global);
  Node on_global(Op op, Type type, const Expr& global, Nodes args);
  Node on_histogram(Op op, Type type, const Expr& histogram, Nodes args);

  // assignments.cc
  Typed assignment(const Expr& expr, bool is_used);
  Typed plain_assignment(const Expr& expr, bool is_used);
  Node update(const Expr& expr, bool is_used);
  Node load(const Expr& variable, Nodes its_keys);
  Node store(const Expr& variable, Nodes keys_and_value);
  void infer(Inferred& inferred, const std::optional<PointerType>& pointer);

  // printing.cc
  class Printer;
  Node print(const Expr& expr);

  // calls.cc
  Typed call(const Expr& expr);
  Typed expanded_call(const Expr& expr);
  void bind_arguments(const Expr& call, Frame& frame, Nodes& setup);
  Typed frame_body();
  Typed intrinsic(const Expr& expr);
  int64_t literal(const Node& node, const Expr& call) const;

  // context.cc
  Typed context(const Expr& expr);
  bool is_read_at_entry(const Expr& chain);
  symbols::Value access(const Expr& expr, Nodes& setup);
  symbols::Value named_variable(const Expr& expr);
  symbols::Value global_variable(const Expr& var);
  std::string type_places(const Expr& cast);
  symbols::Value followed(const Expr& expr, Nodes& setup);
  symbols::Expression operand(Node node, Nodes& setup);
  const symbols::Scope& scope(const Expr& use);
  bool names_parameter(const Expr& var);
  Node location_expression(const symbols::Expression& expression, const lang::Location& location,
                           const symbols::ElfImage& file);
  Typed at_entry(const Expr& expr, const lang::Location& use);
  std::optional<Reason> why_unresolved(const Expr& expr);
  Node register_value(const Expr& expr);

  // context_text.cc
  Node context_text(const Expr& expr);
  std::vector<symbols::Variable> variables_named_by(const Expr& expr);
  Node pretty(const Expr& expr);
  Node quoted_string(Node address, uint64_t length, bool in_program,
                     const lang::Location& location);

  // user_program.cc
  symbols::Program* program_named_by(const Expr& expr);
  symbols::Type program_type(symbols::Program& program, const Expr& cast);
  symbols::Value program_variable(symbols::Program& program, const Expr& var);
  Node program_address(const symbols::ElfImage& file, int64_t link_address,
                       const lang::Location& location);
  std::optional<Node> marker_argument(const Expr& expr);
  std::optional<Node> marker_text(const Expr& expr);
  Node named_process(const Expr& expr);

  // tracepoint.cc
  bool is_recorded(const Expr& chain);
  Node recorded_number(const Expr& chain);
  // For a Pretty or a ContextText. None unless it is one that only a tracepoint has.
  std::optional<Node> recorded_text(const Expr& expr);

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
