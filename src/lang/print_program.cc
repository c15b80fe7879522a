// -p2: a typed program as text.
#include <fmt/core.h>

#include <span>

#include "lang/front_end.h"
#include "lang/print_tree.h"

namespace boardtap::lang {
namespace {

const char* name_of(Type type) {
  if (type == Type::Stat) return "stats";
  return type == Type::String ? "string" : "long";
}

std::string typed_names(std::span<const Local> locals) {
  std::string text;
  for (const Local& local : locals) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : ", ", local.name, name_of(local.type));
  }
  return text;
}

std::string global_line(const wire::Global& global) {
  std::string text = global.name;
  if (!global.keys.empty()) text += fmt::format("{}[{}]", global.wraps ? "%" : "", global.capacity);
  text += fmt::format(":{}", name_of(global.type));
  for (const Type& key : global.keys) {
    text += fmt::format("{}{}", &key == global.keys.data() ? " [" : ", ", name_of(key));
  }
  if (!global.keys.empty()) text += "]";
  if (global.initial_number != 0) text += fmt::format(" = {}", global.initial_number);
  if (!global.initial_text.empty()) text += " = " + string_literal(global.initial_text);
  return text + "\n";
}

std::string body_text(const Body& body, uint32_t parameters, const Program& program) {
  const std::string locals = typed_names(std::span(body.locals).subspan(parameters));
  const Stmt* code = &body.code;
  while (code->body.size() == 1 && code->body[0].kind == StmtKind::Block) code = code->body.data();
  return (locals.empty() ? "" : "# locals " + locals + "\n") + print_statement(*code, &program) +
         "\n";
}

}  // namespace

std::string print_program(const Program& program) {
  std::string text;
  if (!program.globals.empty()) text += "# globals\n";
  for (const Global& global : program.globals) text += global_line(global.description);

  if (!program.functions.empty()) text += "# functions\n";
  for (const Function& function : program.functions) {
    text += function.name;
    if (function.result != Type::Void) text += fmt::format(":{}", name_of(function.result));
    text += "(" + typed_names(std::span(function.body.locals).first(function.parameters)) + ")\n";
    text += body_text(function.body, function.parameters, program);
  }

  text += "# probes\n";
  for (const Handler& handler : program.handlers) {
    const std::string point = to_string(handler.point);
    text += point;
    if (handler.name != point) text += " /* <- " + handler.name + " */";
    if (handler.sites.size() > 1) text += fmt::format(" /* {} sites */", handler.sites.size());
    text += "\n" + body_text(handler.body, 0, program);
  }
  return text;
}

}  // namespace boardtap::lang
