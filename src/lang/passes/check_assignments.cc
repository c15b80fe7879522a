// Warns of variables that are read but never assigned, and of globals that an alias overwrites.
#include <fmt/core.h>

#include <algorithm>

#include "base/near_names.h"
#include "lang/analysis/uses.h"
#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"

namespace boardtap::lang {
namespace {

bool assigns(Access access) { return access != Access::Read && access != Access::Delete; }

void check_locals(const Body& body, uint32_t parameters, const Program& program, Warner& warner) {
  std::vector<bool> is_assigned(body.locals.size());
  std::fill_n(is_assigned.begin(), parameters, true);
  each_use(body.code, [&](const Expr& variable, Access access) {
    if (variable.kind == ExprKind::Local && assigns(access)) is_assigned[variable.index] = true;
  });
  for (size_t index = 0; index < body.locals.size(); ++index) {
    const Local& local = body.locals[index];
    if (is_assigned[index] || !warner.wants(local.location)) continue;
    NearNames near(local.name);
    for (size_t other = 0; other < body.locals.size(); ++other) {
      if (is_assigned[other]) near.consider(body.locals[other].name);
    }
    for (const Global& global : program.globals) near.consider(global.description.name);
    std::vector<std::string> notes = did_you_mean(near.best());
    if (notes.empty()) {
      notes.push_back("to share it among probes and functions, declare it: " +
                      in_quotes("global " + local.name));
    }
    warner.warn(local.location,
                fmt::format("the local {} is never assigned", in_quotes(local.name)),
                std::move(notes));
  }
}

void check_globals(const Program& program, const Options& options, Warner& warner) {
  std::vector<bool> is_assigned(program.globals.size());
  each_body(program, [&](const Body& body) {
    each_use(body.code, [&](const Expr& variable, Access access) {
      if (variable.kind != ExprKind::Global || !assigns(access)) return;
      is_assigned[variable.index] = true;
      const Location& declared = program.globals[variable.index].location;
      if (!variable.location.written().is_shipped() || !warner.wants(declared)) return;
      warner.warn(
          declared,
          fmt::format("an alias of the library overwrites the global {}", in_quotes(variable.text)),
          {note_at(variable.location, "the alias assigns it here: rename your global")});
    });
  });
  for (size_t index = 0; index < program.globals.size(); ++index) {
    const Global& global = program.globals[index];
    const std::string& name = global.description.name;
    const auto names_it = [&](const auto& setting) { return setting.first == name; };
    if (is_assigned[index] || global.description.type != Type::Void ||
        std::ranges::any_of(options.globals, names_it)) {
      continue;
    }
    warner.warn(global.location, fmt::format("the global {} is never assigned", in_quotes(name)));
  }
}

}  // namespace

void check_assignments(Program& program, const PassContext& context) {
  Warner& warner = context.warner;
  for (const Handler& handler : program.handlers) check_locals(handler.body, 0, program, warner);
  for (const Function& function : program.functions) {
    check_locals(function.body, function.parameters, program, warner);
  }
  check_globals(program, context.options, warner);
}

}  // namespace boardtap::lang
