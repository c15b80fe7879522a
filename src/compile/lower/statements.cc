// Lowers statements.
#include <stdexcept>

#include "compile/lower/body.h"
#include "compile/lower/nodes.h"

namespace boardtap::compile::lowering {

using lang::Sort;

Node BodyLowering::statement(const Stmt& stmt) {
  const auto level = unit_.nest(blamed(stmt.location));
  Nodes nodes;
  nodes.push_back(step(stmt));
  nodes.push_back(placed(uncounted(stmt), stmt.location));
  return in_order(std::move(nodes));
}

// The library is free, as what SystemTap writes in C is. Loops are counted by their iterations.
Node BodyLowering::step(const Stmt& stmt) {
  const bool only_holds_others = stmt.is(StmtKind::Block, StmtKind::Overload, StmtKind::Try,
                                         StmtKind::Loop, StmtKind::Foreach);
  if (only_holds_others || stmt.location.written().is_shipped()) return ir::nothing();
  return placed(ir::make(Op::Step, Type::Void), stmt.location);
}

Node BodyLowering::uncounted(const Stmt& stmt) {
  switch (stmt.kind) {
    case StmtKind::Block: {
      Nodes nodes;
      for (const Stmt& part : stmt.body) nodes.push_back(statement(part));
      return in_order(std::move(nodes));
    }
    case StmtKind::Expression:
      return effect(stmt.exprs[0]);
    case StmtKind::If:
      return branch(stmt.exprs[0], [&](bool truth) { return statement(stmt.body[truth ? 0 : 1]); });
    case StmtKind::Loop:
      return loop(stmt);
    case StmtKind::Foreach:
      return stmt.foreach_array().kind == ExprKind::Histogram ? foreach_bucket(stmt)
                                                              : foreach_entry(stmt);
    case StmtKind::Break:
      return ir::leave(frame_->break_label);
    case StmtKind::Continue:
      return ir::leave(frame_->continue_label);
    case StmtKind::Return:
      return return_statement(stmt);
    case StmtKind::Next:
      return ir::leave(frame_->next_label);
    case StmtKind::Delete:
      return delete_statement(stmt.exprs[0]);
    case StmtKind::Try:
      return try_statement(stmt);
    case StmtKind::Overload:
      return overload(stmt);
  }
  throw std::logic_error("unknown kind of statement");
}

// If the test is known, only the arm that it takes is lowered.
Node BodyLowering::branch(const Expr& test, const std::function<Node(bool)>& arm) {
  Node condition = value(test);
  if (const auto truth = known_truth(condition)) {
    return after_condition(std::move(condition), arm(*truth));
  }
  Node then = arm(true);
  return ir::when(std::move(condition), std::move(then), arm(false));
}

Node BodyLowering::loop(const Stmt& stmt) {
  Nodes setup;
  setup.push_back(effect(stmt.exprs[0]));
  const uint32_t done = add_label();
  Nodes each;
  if (!stmt.exprs[1].is_any()) {
    each.push_back(ir::when(value(stmt.exprs[1]), ir::nothing(), ir::leave(done)));
  }
  each.push_back(iteration(stmt, done));
  each.push_back(effect(stmt.exprs[2]));
  Node repeated = placed(ir::make(Op::Loop, Type::Void, in_order(std::move(each))), stmt.location);
  repeated.number = max_trip_count(stmt);
  return after(std::move(setup), ir::block(done, std::move(repeated)));
}

// The body of any kind of loop.
Node BodyLowering::iteration(const Stmt& loop, uint32_t break_label) {
  const uint32_t continue_label = add_label();
  const ScopedValue breaks(frame_->break_label, break_label);
  const ScopedValue continues(frame_->continue_label, continue_label);
  Nodes nodes;
  nodes.push_back(placed(ir::make(Op::Step, Type::Void), loop.location));
  nodes.push_back(leavable(continue_label, statement(loop.body[0])));
  return in_order(std::move(nodes));
}

Node BodyLowering::foreach_entry(const Stmt& stmt) {
  const auto local_of = [&](const Expr& local) {
    return frame_->variables[local.index].read.index;
  };
  ir::ForeachLoop loop{.global = stmt.foreach_array().index,
                       .order = stmt.sort.by,
                       .sort_key = stmt.sort.key,
                       .extractor = stmt.sort.extractor,
                       .descending = stmt.sort.descending};
  for (const Expr& key : stmt.foreach_keys()) loop.key_registers.push_back(local_of(key));
  if (!stmt.foreach_value().is_any()) loop.value_register = local_of(stmt.foreach_value());

  const uint32_t done = add_label();
  Nodes args = keys(stmt.foreach_array());
  args.push_back(value(stmt.foreach_limit()));
  args.push_back(iteration(stmt, done));
  std::vector<ir::ForeachLoop>& foreach_loops = unit_.program().foreach_loops;
  const auto index = static_cast<uint32_t>(foreach_loops.size());
  foreach_loops.push_back(std::move(loop));
  return leavable(
      done, placed(node_with(Op::Foreach, Type::Void, index, std::move(args)), stmt.location));
}

Node BodyLowering::foreach_bucket(const Stmt& stmt) {
  if (stmt.sort.by == Sort::By::Value) {
    fail(stmt.location, "a histogram's buckets cannot be sorted by their counts",
         {"copy the counts into an array, and sort that"});
  }
  const Expr& histogram = stmt.foreach_array();
  const Expr& global = histogram.args[0];
  const auto buckets = static_cast<int64_t>(
      wire::bucket_count(unit_.program().globals[global.index].histograms[histogram.index]));

  // The body may change whatever the keys, the limit and the bucket were taken from.
  Nodes setup;
  Nodes entry = keys(global);
  for (Node& key : entry) key = saved(std::move(key), setup);
  const Node limit = stmt.foreach_limit().is_any() ? ir::number(buckets)
                                                   : saved(value(stmt.foreach_limit()), setup);
  const Node count = saved(ir::number(0), setup);
  const Node bucket =
      stmt.sort.descending ? combine(Operator::Subtract, ir::number(buckets - 1), count) : count;

  const uint32_t done = add_label();
  Nodes each;
  each.push_back(ir::when(combine(Operator::BitOr, combine(Operator::GreaterEqual, count, limit),
                                  combine(Operator::Equal, count, ir::number(buckets))),
                          ir::leave(done)));
  each.push_back(store(stmt.foreach_keys()[0], {bucket}));
  if (!stmt.foreach_value().is_any()) {
    entry.push_back(bucket);
    each.push_back(store(stmt.foreach_value(),
                         {on_histogram(Op::Bucket, Type::Long, histogram, std::move(entry))}));
  }
  each.push_back(ir::set_local(count.index, combine(Operator::Add, count, ir::number(1))));
  each.push_back(iteration(stmt, done));
  Node repeated = placed(ir::make(Op::Loop, Type::Void, in_order(std::move(each))), stmt.location);
  return after(std::move(setup), ir::block(done, std::move(repeated)));
}

Node BodyLowering::return_statement(const Stmt& stmt) {
  Nodes setup;
  if (frame_->result == ir::kNone) {
    for (const Expr& expr : stmt.exprs) setup.push_back(effect(expr));
  } else if (!stmt.exprs.empty()) {
    Typed result = typed(stmt.exprs[0]);
    infer(frame_->inferred_result, result.pointer);
    setup.push_back(ir::set_local(frame_->result, std::move(result.node)));
  }
  return after(std::move(setup), ir::leave(frame_->return_label));
}

Node BodyLowering::delete_statement(const Expr& variable) {
  if (variable.kind == ExprKind::Local) {
    return store(variable, {ir::zero(frame_->variables[variable.index].read.type)});
  }
  return on_global(Op::Delete, Type::Void, variable, keys(variable));
}

Node BodyLowering::try_statement(const Stmt& stmt) {
  Node body = statement(stmt.body[0]);
  const Expr& variable = stmt.exprs[0];
  uint32_t message = ir::kNone;
  Nodes handler;
  if (variable.kind == ExprKind::Local) {
    message = frame_->variables[variable.index].read.index;
  } else if (variable.kind == ExprKind::Global) {
    message = add_local(Type::String);
    Nodes args = keys(variable);
    args.push_back(ir::local(message, Type::String));
    handler.push_back(store(variable, std::move(args)));
  }
  handler.push_back(statement(stmt.body[1]));
  return ir::indexed(Op::Try, Type::Void, message, std::move(body), in_order(std::move(handler)));
}

Node BodyLowering::overload(const Stmt& stmt) {
  const uint32_t label = add_label();
  frame_->next_label = label;
  return leavable(label, statement(stmt.body[0]));
}

}  // namespace boardtap::compile::lowering
