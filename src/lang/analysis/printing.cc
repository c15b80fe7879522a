#include "lang/analysis/printing.h"

#include <fmt/core.h>

#include <string>
#include <utility>

#include "lang/diagnostic.h"
#include "wire/runtime/format.h"

namespace boardtap::lang {
namespace {

std::string take_literal(Expr& call, std::string_view what) {
  if (call.args.empty() || call.args[0].kind != ExprKind::String) {
    throw ScriptError(call.args.empty() ? call.location : call.args[0].location,
                      fmt::format("{}() needs a string literal first, as its {}", call.text, what));
  }
  std::string text = std::move(call.args[0].text);
  call.args.erase(call.args.begin());
  return text;
}

void check_count(const Expr& call, size_t wanted, std::string_view taker) {
  if (call.args.size() == wanted) return;
  throw ScriptError(call.args.size() > wanted ? call.args[wanted].location : call.location,
                    fmt::format("{} takes {} value{}, but is given {}", taker, wanted,
                                wanted == 1 ? "" : "s", call.args.size()));
}

std::string checked_format(Expr& call) {
  const Location location = call.args.empty() ? call.location : call.args[0].location;
  std::string text = take_literal(call, "format");
  const Result<wire::Format> format = wire::parse_format(text);
  if (!format) {
    throw ScriptError(location, printable(format.error().message), {format.error().advice});
  }
  check_count(call, format->arguments.size(), "the format");
  return text;
}

std::string joining_format(Expr& call, bool has_delimiter, bool ends_line) {
  constexpr size_t kMaxSize = 1 << 20;
  std::string delimiter;
  if (has_delimiter) {
    for (const char c : take_literal(call, "delimiter")) delimiter.append(c == '%' ? 2 : 1, c);
  }
  if (call.args.empty() && (has_delimiter || !ends_line)) {
    throw ScriptError(call.location, fmt::format("{}() needs a value to print", call.text));
  }
  if (delimiter.size() * call.args.size() > kMaxSize) {
    throw ScriptError(call.location, "the delimiters total more than 1 MB");
  }
  std::string format;
  for (size_t index = 0; index < call.args.size(); ++index) {
    format += index == 0 ? "%s" : delimiter + "%s";
  }
  return ends_line ? format + "\n" : format;
}

}  // namespace

void reduce_print(Expr& call) {
  const std::string name = call.text;
  const bool gives_string = name.starts_with('s');
  const std::string_view form = std::string_view(name).substr(gives_string ? 6 : 5);
  call.kind = ExprKind::Print;
  call.type = gives_string ? Type::String : Type::Void;
  if (form == "f") {
    call.text = checked_format(call);
  } else if (form == "_char") {
    check_count(call, 1, "print_char()");
    call.text = "%c";
  } else if (!form.starts_with('d') && call.args.size() == 1 &&
             call.args[0].kind == ExprKind::Histogram) {
    // A histogram ends with an empty line, and println adds no other.
    call.kind = ExprKind::PrintHistogram;
    call.text.clear();
  } else {
    call.text = joining_format(call, form.starts_with('d'), form.ends_with("ln"));
    call.op = Operator::Concat;
  }
}

bool awaits_types(const Expr& print) { return print.op == Operator::Concat; }

void complete_format(Expr& print) {
  auto arg = print.args.begin();
  for (size_t at = print.text.find('%'); at != std::string::npos;
       at = print.text.find('%', at + 2)) {
    if (print.text[at + 1] == 's' && (arg++)->type == Type::Long) print.text[at + 1] = 'd';
  }
  print.op = Operator::None;
}

}  // namespace boardtap::lang
