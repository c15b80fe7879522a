// -p1: a parsed script as text.
#include "lang/print_tree.h"

namespace boardtap::lang {
namespace {

std::string print(const ProbePoint& point) { return to_string(point); }

std::string print(const syntax::Point& point) {
  std::string text = to_string(point.point);
  if (point.need == syntax::Point::Need::Optional) text += " ?";
  if (point.need == syntax::Point::Need::Sufficient) text += " !";
  if (!point.condition.is_any()) text += " if (" + print_expression(point.condition) + ")";
  return text;
}

std::string print(const std::optional<Type>& type) {
  if (!type) return "";
  return *type == Type::String ? ":string" : ":long";
}

std::string print(const syntax::Parameter& parameter) {
  return parameter.name + print(parameter.type);
}

template <class Item>
std::string print_list(const std::vector<Item>& items) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + print(item);
  return text;
}

std::string print(const syntax::Global& global) {
  std::string text = (global.is_private ? "private global " : "global ") + global.name;
  if (global.wraps) text += "%";
  if (global.capacity) text += "[" + std::to_string(*global.capacity) + "]";
  if (!global.initial.is_any()) text += " = " + print_expression(global.initial);
  return text;
}

std::string print(const syntax::Function& function) {
  std::string text = (function.is_private ? "private function " : "function ") + function.name;
  text += print(function.result) + "(" + print_list(function.parameters) + ")";
  if (function.priority > 0) text += ":" + std::to_string(function.priority);
  return text + " " + print_statement(function.body);
}

std::string print(const syntax::Alias& alias) {
  std::string text = "probe " + print_list(alias.names) + " = " + print_list(alias.points);
  text += " " + print_statement(alias.prologue);
  if (!alias.epilogue.is_empty()) text += ", " + print_statement(alias.epilogue);
  return text;
}

std::string print(const syntax::Probe& probe) {
  return "probe " + print_list(probe.points) + " " + print_statement(probe.body);
}

}  // namespace

std::string print_file(const syntax::File& file) {
  std::string text;
  for (const syntax::Global& global : file.globals) text += print(global) + "\n";
  for (const syntax::Function& function : file.functions) text += print(function) + "\n";
  for (const syntax::Alias& alias : file.aliases) text += print(alias) + "\n";
  for (const syntax::Probe& probe : file.probes) text += print(probe) + "\n";
  return text;
}

}  // namespace boardtap::lang
