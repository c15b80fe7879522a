#include "compile/lower/body.h"

#include <fmt/core.h>

#include "compile/lower/nodes.h"

namespace boardtap::compile::lowering {

namespace {

// The VM cannot read memory, but the first page is known never to be mapped.
void fail_if_null(Node& read) {
  constexpr uint64_t kFirstPage = 4096;
  if (!read.is(Op::ReadNumber, Op::ReadString)) return;
  const Node& address = read.args[0];
  if (address.op != Op::Number || static_cast<uint64_t>(address.number) >= kFirstPage) return;
  const std::string message =
      fmt::format("cannot read {} memory at {:#x}", read.user ? "user" : "kernel", address.number);
  read.args.push_back(
      ir::with_place(read.place, ir::intrinsic(Intrinsic::Error, ir::string(message))));
  read = after(std::move(read.args), ir::zero(read.type));
}

}  // namespace

BodyLowering::BodyLowering(Unit& unit, std::string name, const lang::Location& owner,
                           const probes::Site* site, EntryValues* entry)
    : unit_(unit), owner_(owner), site_(site), entry_(entry), function_{.name = std::move(name)} {}

Node BodyLowering::handler_body(const lang::Body& body) {
  Frame frame{.next_label = add_label()};
  const auto entered = enter(frame);
  add_locals(body);
  return leavable(frame.next_label, statement(body.code));
}

Typed BodyLowering::function_body(const lang::Function& function) {
  function_.parameters = function.parameters;
  Frame frame{.function = &function};
  const auto entered = enter(frame);
  add_locals(function.body);
  return frame_body();
}

Typed BodyLowering::lone_expression(const Expr& expr, const std::optional<lang::Location>& blame) {
  Frame frame{.blame = blame};
  const auto entered = enter(frame);
  return typed(expr);
}

ir::Function BodyLowering::finish(Node body) {
  if (site_ == nullptr || !site_->in_kernel()) ir::for_each(body, fail_if_null);
  function_.body = std::move(body);
  return std::move(function_);
}

// Makes a frame the current one for as long as the result lives.
ScopedValue<BodyLowering::Frame*> BodyLowering::enter(Frame& frame) {
  frame.caller = frame_;
  return {frame_, &frame};
}

void BodyLowering::add_locals(const lang::Body& body) {
  for (const lang::Local& local : body.locals) {
    frame_->variables.push_back({ir::local(add_local(local.type), local.type)});
  }
}

// Users cannot mend boardtap's library, so what goes wrong there is shown at their own line.
lang::Location BodyLowering::blamed(const lang::Location& location) const {
  if (frame_->blame) return *frame_->blame;
  lang::Location shown = location;
  while (shown.is_shipped() && shown.expansion != nullptr) shown = shown.expansion->call;
  return shown.is_shipped() ? owner_ : shown;
}

Node BodyLowering::placed(Node node, const lang::Location& location) {
  if (node.place == wire::kNoPlace) node.place = unit_.places().add(blamed(location));
  return node;
}

void BodyLowering::fail(const lang::Location& location, std::string message,
                        std::vector<std::string> notes) const {
  throw lang::ScriptError(blamed(location), std::move(message), std::move(notes));
}

// Evaluates `value` in `setup`, and gives a node that reads the result.
Node BodyLowering::saved(Node value, Nodes& setup) {
  Node read = ir::local(add_local(value.type), value.type);
  setup.push_back(ir::set_local(read.index, std::move(value)));
  return read;
}

// Evaluates each of `values` once, in order, and replaces it by a node that can be used many times.
// tid() stays as it is, because placement looks for it as a key.
void BodyLowering::make_repeatable(Nodes& values, Nodes& setup) {
  const auto is_set = [&](uint32_t local) {
    const auto sets = [&](const Node& node) {
      return node.op == Op::SetLocal && node.index == local;
    };
    return std::ranges::any_of(values, [&](const Node& tree) { return ir::any_of(tree, sets); });
  };
  for (Node& each : values) {
    const bool stays =
        each.op == Op::Any || is_fixed(each) || (each.op == Op::Local && !is_set(each.index));
    if (!stays) each = saved(std::move(each), setup);
  }
}

}  // namespace boardtap::compile::lowering
