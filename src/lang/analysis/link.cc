#include "lang/analysis/link.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "lang/analysis/build.h"
#include "lang/analysis/names.h"
#include "lang/analysis/symbol_table.h"
#include "lang/analysis/uses.h"
#include "lang/analysis/visit.h"
#include "lang/diagnostic.h"

namespace boardtap::lang {
namespace {

// A probe's code is copied for each of its routes, and this bounds the copies. A long text counts
// as several parts.
constexpr size_t kMaxParts = 2'000'000;
constexpr size_t kBytesOfPart = 128;

// The lowest level that writes each name.
std::map<std::string, size_t> written_names(const std::vector<Piece>& pieces) {
  std::map<std::string, size_t> levels;
  for (const Piece& piece : pieces) {
    each_use(*piece.code, [&](const Expr& variable, Access access) {
      if (access == Access::Read) return;
      size_t& level = levels.emplace(variable.text, piece.level).first->second;
      level = std::min(level, piece.level);
    });
  }
  return levels;
}

Global global_of(const syntax::Global& declared) {
  wire::Global description{.name = declared.name,
                           .type = Type::Void,
                           .capacity = declared.capacity.value_or(0),
                           .wraps = declared.wraps,
                           .is_unlocked = declared.is_unlocked};
  if (declared.initial.kind == ExprKind::Number) {
    description.type = Type::Long;
    description.initial_number = declared.initial.number;
  } else if (declared.initial.kind == ExprKind::String) {
    description.type = Type::String;
    description.initial_text = declared.initial.text;
  }
  return {std::move(description), declared.location};
}

Stmt no_overload_left(const syntax::Function& last) {
  const Expr message = build::string(
      fmt::format("'next' in {}() has no overload left to run", last.name), last.location);
  return build::evaluate({.kind = ExprKind::Intrinsic,
                          .index = static_cast<uint32_t>(wire::Intrinsic::Error),
                          .text = std::string(wire::info(wire::Intrinsic::Error).name),
                          .args = {message},
                          .location = last.location});
}

class Linker {
 public:
  explicit Linker(const Declarations& declarations) : symbols_(declarations) {}

  Program script(PointExpander& expander, const Binder& binder) {
    // The list grows as the probes use more files.
    size_t next = 0;
    while (next < symbols_.files().size()) {
      const syntax::File& file = *symbols_.files()[next++];
      for (const syntax::Probe& probe : file.probes) {
        for (const BoundRoute& bound :
             binder.for_probe(expander.expand(probe, file), probe, file)) {
          add_handler(bound, pieces_of(bound.route, probe.body, file));
        }
      }
      add_functions();
    }
    return finish();
  }

  Program prologues(const std::vector<BoundRoute>& routes) {
    for (const BoundRoute& bound : routes) add_handler(bound, prologues_of(bound.route));
    add_functions();
    return finish();
  }

 private:
  Program finish() {
    for (const syntax::Global* global : symbols_.globals()) {
      program_.globals.push_back(global_of(*global));
    }
    return std::move(program_);
  }

  void add_handler(const BoundRoute& bound, const std::vector<Piece>& pieces) {
    const auto& [route, bindings] = bound;
    const Location& location = route.points[0].item->point.location;
    Handler handler{
        route.name, route.point, route.sites, {.code = {.location = location}}, location};
    std::vector<Stmt>& code = handler.body.code.body;
    NameResolver names(symbols_, handler.body.locals, false);
    if (route.point.components[0].name == "procfs") names.serve_file();
    for (const Declared<syntax::Point>& point : route.points) {
      const Expr& condition = point.item->condition;
      if (condition.is_any()) continue;
      code.push_back(build::choose(names.resolve_condition(condition, *point.file), {},
                                   {.kind = StmtKind::Next, .location = condition.location}));
    }

    for (const Stmt& assignment : bindings.prelude) {
      code.push_back(names.resolve(assignment, *route.points[0].file));
    }

    std::optional<std::map<std::string, size_t>> written;
    for (const Piece& piece : pieces) {
      symbols_.add_file(*piece.file);
      if (piece.code->is_empty()) continue;
      code.push_back(
          names.resolve(bindings.applied(*piece.code), *piece.file, [&](const std::string& name) {
            if (!written) written = written_names(pieces);
            const auto found = written->find(name);
            return found != written->end() && found->second < std::max<size_t>(piece.level, 1);
          }));
    }
    each_expr(handler.body.code, [&](Expr& expr) {
      if (expr.is(wire::Intrinsic::NamedProcess)) expr.module = bound.route.process;
    });
    count_parts(handler);
    program_.handlers.push_back(std::move(handler));
  }

  void count_parts(const Handler& handler) {
    each_stmt(handler.body.code, [&](const Stmt&) { ++parts_; });
    each_expr(handler.body.code, [&](const Expr& expr) {
      parts_ += 1 + (expr.text.size() + expr.module.size()) / kBytesOfPart;
    });
    if (parts_ <= kMaxParts) return;
    throw ScriptError(handler.location,
                      fmt::format("the script's handlers have more than {} operations", kMaxParts),
                      {"a handler is copied for each of its probe points; move its code into a "
                       "function"});
  }

  void add_functions() {
    while (program_.functions.size() < symbols_.functions().size()) {
      // A copy, since resolving the body adds to the list.
      const Overloads overloads = symbols_.functions()[program_.functions.size()];
      program_.functions.push_back(function_of(overloads));
    }
  }

  Function function_of(const Overloads& overloads) {
    const syntax::Function& first = *overloads[0].item;
    Function function{.name = first.name,
                      .parameters = static_cast<uint32_t>(first.parameters.size()),
                      .result = result_of(overloads),
                      .location = first.location};
    NameResolver names(symbols_, function.body.locals, true);
    std::vector<Expr> arguments;
    for (const syntax::Parameter& each : first.parameters) {
      arguments.push_back(names.add_parameter(each));
    }
    if (!uses_next(first)) {
      function.body.code = names.resolve(first.body, *overloads[0].file);
      return function;
    }

    Stmt& code = function.body.code;
    code.location = first.location;
    for (const Declared<syntax::Function>& definition : overloads) {
      code.body.push_back(overload(definition, arguments, function.body.locals));
    }
    if (uses_next(*overloads.back().item)) {
      code.body.push_back(no_overload_left(*overloads.back().item));
    }
    return function;
  }

  // Each definition has its own locals, and its own copies of the arguments.
  Stmt overload(const Declared<syntax::Function>& definition, const std::vector<Expr>& arguments,
                std::vector<Local>& locals) {
    const syntax::Function& source = *definition.item;
    NameResolver names(symbols_, locals, true);
    Stmt code{.location = source.location};
    for (size_t index = 0; index < arguments.size(); ++index) {
      Expr argument = arguments[index];
      argument.location = source.parameters[index].location;
      code.body.push_back(
          build::assign(names.add_parameter(source.parameters[index]), std::move(argument)));
    }
    code.body.push_back(names.resolve(source.body, *definition.file));
    code.body.push_back({.kind = StmtKind::Return, .location = source.location});
    return {.kind = StmtKind::Overload,
            .body = build::list(std::move(code)),
            .location = source.location};
  }

  static Type result_of(const Overloads& overloads) {
    const syntax::Function* typed = nullptr;
    for (const Declared<syntax::Function>& each : overloads) {
      if (!each.item->result) continue;
      if (typed == nullptr) typed = each.item;
      if (each.item->result == typed->result) continue;
      throw ScriptError(typed->location,
                        "the overloads of " + in_quotes(typed->name) + " return different types",
                        {note_at(each.item->location, "this is the other one")});
    }
    return typed == nullptr ? Type::Void : typed->result.value_or(Type::Void);
  }

  SymbolTable symbols_;
  Program program_;
  size_t parts_ = 0;
};

}  // namespace

Program link_script(const Declarations& declarations, PointExpander& expander,
                    const Binder& binder) {
  return Linker(declarations).script(expander, binder);
}

Program link_prologues(const Declarations& declarations, const std::vector<BoundRoute>& routes) {
  return Linker(declarations).prologues(routes);
}

}  // namespace boardtap::lang
