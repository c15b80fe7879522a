// Adds the end handlers that print the script's globals that are written but never read.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "lang/analysis/build.h"
#include "lang/analysis/uses.h"
#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"

namespace boardtap::lang {
namespace {

// In the order of their declarations. SystemTap takes `delete` for a read.
std::vector<uint32_t> unread_globals(const Program& program) {
  std::vector<bool> is_read(program.globals.size());
  each_body(program, [&](const Body& body) {
    each_use(body.code, [&](const Expr& variable, Access access) {
      if (variable.kind == ExprKind::Global && access != Access::Write &&
          access != Access::Update) {
        is_read[variable.index] = true;
      }
    });
  });
  const auto place = [&](uint32_t index) { return program.globals[index].location.written(); };
  std::vector<uint32_t> unread;
  for (uint32_t index = 0; index < is_read.size(); ++index) {
    if (!is_read[index] && !place(index).in_library()) unread.push_back(index);
  }
  std::ranges::stable_sort(unread, {}, [&](uint32_t index) { return place(index).offset; });
  return unread;
}

const char* conversion(Type type) { return type == Type::String ? "\"%#s\"" : "%d"; }

class Display {
 public:
  Display(const Global& global, uint32_t index)
      : global_(global.description),
        at_(global.location),
        entry_{.kind = ExprKind::Global,
               .type = global_.type,
               .index = index,
               .text = global_.name,
               .location = at_} {}

  Body body() {
    if (!global_.keys.empty()) {
      body_.code = array();
    } else if (global_.type != Type::Stat) {
      body_.code = line(global_.name, entry_);
    } else {
      body_.code = build::choose(extract(Extractor::Count), line(global_.name, entry_),
                                 print(global_.name + " @count=0x0\n", {}));
    }
    return std::move(body_);
  }

 private:
  Stmt array() {
    Stmt loop{.kind = StmtKind::Foreach,
              .sort = {.by = Sort::By::Value, .descending = true},
              .exprs = {entry_, Expr(), Expr()},
              .location = at_};
    std::string label = global_.name;
    for (const Type type : global_.keys) {
      label += (entry_.args.empty() ? "[" : ",") + std::string(conversion(type));
      entry_.args.push_back(add_local(fmt::format("key{}", entry_.args.size() + 1), type));
      loop.exprs.push_back(entry_.args.back());
    }
    if (global_.type != Type::Stat) loop.exprs[2] = add_local("value", global_.type);
    loop.body.push_back(line(label + "]", loop.exprs[2]));
    return loop;
  }

  Stmt line(const std::string& label, const Expr& value) const {
    std::vector<Expr> args = entry_.args;
    if (global_.type != Type::Stat) {
      args.push_back(value);
      return print(fmt::format("{}={}\n", label, conversion(global_.type)), std::move(args));
    }
    for (const Extractor each :
         {Extractor::Count, Extractor::Min, Extractor::Max, Extractor::Sum, Extractor::Average}) {
      args.push_back(extract(each));
    }
    return print(label + " @count=%d @min=%d @max=%d @sum=%d @avg=%d\n", std::move(args));
  }

  Stmt print(std::string format, std::vector<Expr> args) const {
    return build::evaluate({.kind = ExprKind::Print,
                            .text = std::move(format),
                            .args = std::move(args),
                            .location = at_});
  }

  Expr extract(Extractor extractor) const {
    return {.kind = ExprKind::Extract,
            .type = Type::Long,
            .index = static_cast<uint32_t>(extractor),
            .args = {entry_},
            .location = at_};
  }

  Expr add_local(const std::string& name, Type type) {
    body_.locals.push_back({name, type, at_});
    return {.kind = ExprKind::Local,
            .type = type,
            .index = static_cast<uint32_t>(body_.locals.size() - 1),
            .text = name,
            .location = at_};
  }

  const wire::Global& global_;
  Location at_;
  Expr entry_;  // The global, with the loop's keys if it is an array.
  Body body_;
};

}  // namespace

void print_unread_globals(Program& program, const PassContext& context) {
  for (const uint32_t index : unread_globals(program)) {
    const Global& global = program.globals[index];
    const ProbePoint end{{{"end"}}, global.location};
    program.handlers.push_back({"end", end, context.resolver.resolve(end).sites,
                                Display(global, index).body(), global.location});
  }
}

}  // namespace boardtap::lang
