#include "compile/lower/unit.h"

#include <fmt/core.h>

#include <utility>

#include "base/intern.h"
#include "compile/lower/body.h"
#include "lang/analysis/call_graph.h"

namespace boardtap::compile::lowering {
namespace {

// The first bounds the stack, and the second the growth from expanding calls in place.
constexpr uint32_t kMaxLevels = 2000;
constexpr uint32_t kMaxNodes = 4'000'000;

std::vector<bool> find_site_users(const std::vector<lang::Function>& functions) {
  std::vector<uint32_t> users;
  for (uint32_t index = 0; index < functions.size(); ++index) {
    lang::each_expr(functions[index].body.code, [&](const Expr& expr) {
      if (expr.is(ExprKind::Context, ExprKind::ContextText, ExprKind::Entry, Intrinsic::InKernel,
                  Intrinsic::ResultForm)) {
        users.push_back(index);
      }
    });
  }
  return reachable(lang::callers_of(functions), std::move(users));
}

}  // namespace

symbols::Type PointerType::get(symbols::Kernel& kernel) const {
  return type_ ? *type_ : kernel.type("task_struct").pointer();
}

bool PointerType::same_as(const PointerType& other, symbols::Kernel& kernel) const {
  return (!type_ && !other.type_) || get(kernel).same_as(other.get(kernel));
}

ScopedValue<uint32_t> Unit::nest(const lang::Location& location) {
  if (levels_ == kMaxLevels) {
    throw lang::ScriptError(
        location, fmt::format("calls, statements and expressions nest over {} deep", kMaxLevels));
  }
  if (++nodes_ > kMaxNodes) {
    throw lang::ScriptError(
        location, fmt::format("the script's handlers have more than {} operations", kMaxNodes),
        {"a handler is compiled once for each site, and a function that uses $variables once for "
         "each call"});
  }
  return {levels_, levels_ + 1};
}

Unit::Unit(const lang::Program& script, symbols::Kernel& kernel, const wire::Limits& limits,
           Places& places)
    : script_(script),
      kernel_(kernel),
      places_(places),
      program_{.limits = limits},
      needs_site_(find_site_users(script.functions)) {
  for (const lang::Global& global : script.globals) {
    wire::Global& added = program_.globals.emplace_back(global.description);
    added.initial_text = string(added.initial_text).text;
  }
}

Node Unit::string(std::string text) const {
  text.resize(std::min<size_t>({text.size(), text.find('\0'), program_.limits.string_size - 1}));
  return ir::string(std::move(text));
}

uint32_t Unit::format(const std::string& text) { return intern(text, formats_, program_.formats); }

uint32_t Unit::pattern(const std::string& text) {
  return intern(text, patterns_, program_.patterns);
}

const Unit::Callee& Unit::callee(uint32_t function) {
  const auto [entry, is_new] = callees_.try_emplace(function);
  Callee& callee = entry->second;
  if (!is_new) {
    if (!callee.finished) is_recursive_ = true;
    return callee;
  }
  callee.index = static_cast<uint32_t>(program_.functions.size());
  program_.functions.emplace_back();

  const lang::Function& source = script_.functions[function];
  BodyLowering code(*this, source.name, source.location);
  try {
    Typed body = code.function_body(source);
    callee.result = body.pointer;
    program_.functions[callee.index] = code.finish(std::move(body.node));
  } catch (const Unresolved& error) {
    // The function is left half made, so no @defined around its call may carry on.
    throw lang::ScriptError(error.diagnostic());
  }
  callee.depth = code.call_depth() + 1;
  callee.finished = true;
  return callee;
}

}  // namespace boardtap::compile::lowering
