// Lowers what only a probe in a program has: its variables' addresses, its types and its markers.
#include <fmt/core.h>

#include "arch/host/code.h"
#include "base/parse.h"
#include "compile/lower/body.h"
#include "compile/lower/nodes.h"
#include "probes/user_place.h"
#include "symbols/user/programs.h"

namespace boardtap::compile::lowering {

// Where @cast or @var is to look. Null for the kernel and its modules.
symbols::Program* BodyLowering::program_named_by(const Expr& expr) {
  const std::string& place = expr.module;
  if (place.empty()) {
    const bool is_own = user() && !expr.location.written().is_shipped();
    return is_own ? user()->program : nullptr;
  }
  const bool is_module = place.ends_with(".ko") || place.find(".ko.") != std::string::npos ||
                         place.find_first_of(":<") != std::string::npos;
  const bool is_file =
      place.find('/') != std::string::npos || !unit_.kernel().user_files().pushed(place).empty();
  return is_file && !is_module ? &unit_.kernel().programs().named(place) : nullptr;
}

symbols::Type BodyLowering::program_type(symbols::Program& program, const Expr& cast) {
  const bool has_scope = user() && !user()->marker;
  try {
    if (has_scope && user()->program == &program) scope(cast);
  } catch (const Unreadable&) {
    // The file may have the type though it does not describe this function.
  }
  return program.type(cast.text, scope_ ? &*scope_ : nullptr);
}

symbols::Value BodyLowering::program_variable(symbols::Program& program, const Expr& var) {
  try {
    if (var.module.empty() && var.text.find('@') == std::string::npos) {
      return scope(var).variable(var.text);
    }
  } catch (const Unreadable& cause) {
    if (cause.reason() != Reason::NotDefined) throw;
  }
  return program.global(var.text);
}

// A file that can be loaded anywhere is found from the address of the probe in it.
Node BodyLowering::program_address(const symbols::ElfImage& file, int64_t link_address,
                                   const lang::Location& location) {
  const symbols::Program& program = unit_.kernel().programs().at(file.title(""));
  if (!program.is_position_independent()) return ir::number(link_address);
  if (site_ == nullptr || !site_->wire || !site_->user || user()->program != &program) {
    const Unreadable cause(
        Reason::OptimisedOut,
        fmt::format("only a probe in {} can tell where its variables are loaded", program.path()),
        {"read the value in such a probe, and keep it in a global for this one"});
    throw Unresolved(blamed(location), cause);
  }
  const uint32_t number =
      site_->wire->is_uprobe() ? file.cpu().registers.pc : arch::kStubSiteRegister;
  Node probed = ir::register_word(number);
  if (site_->wire->is_uprobe() && site_->is_return()) {
    probed = at_entry(register_expression(number, location), location).node;
  }
  return combine(Operator::Add, std::move(probed),
                 ir::number(link_address - static_cast<int64_t>(user()->wire.address)));
}

// $arg1 and so on. None unless `expr` is a lone $variable at a marker.
std::optional<Node> BodyLowering::marker_argument(const Expr& expr) {
  if (!user() || expr.kind != ExprKind::Context) return std::nullopt;
  const auto& marker = user()->marker;
  if (!marker || !expr.text.starts_with("$arg")) return std::nullopt;
  const size_t number = parse_number<size_t>(expr.text.substr(4)).value_or(0);
  if (number < 1 || number > marker->arguments.size()) {
    throw Unreadable(Reason::NotDefined,
                     fmt::format("no '{}' at the marker {}, which has {} arguments", expr.text,
                                 marker->name, marker->arguments.size()));
  }
  const symbols::ElfImage& file = user()->program->file();
  const std::string& operand = marker->arguments[number - 1];
  const auto value = symbols::marker_argument(operand, file.cpu());
  if (value) return location_expression(*value, expr.location, file);
  throw Unreadable(
      Reason::OptimisedOut,
      fmt::format("'{}' of the marker {} cannot be read: it is '{}'", expr.text, marker->name,
                  operand),
      {"a probe reads integers that are in general registers, or at an address in one"});
}

std::optional<Node> BodyLowering::marker_text(const Expr& expr) {
  if (!user()) return std::nullopt;
  const auto& marker = user()->marker;
  if (!marker) return std::nullopt;
  if (expr.text == "$$name") return unit_.string(marker->name);
  if (expr.text == "$$provider") return unit_.string(marker->provider);
  if (expr.text != "$$parms" && expr.text != "$$vars") return std::nullopt;
  std::string format;
  Nodes args;
  for (size_t number = 1; number <= marker->arguments.size(); ++number) {
    const Expr read{.kind = ExprKind::Context,
                    .type = Type::Long,
                    .text = fmt::format("$arg{}", number),
                    .location = expr.location};
    const bool is_readable = !why_unresolved(read);
    format += fmt::format("{}{}={}", number > 1 ? " " : "", read.text, is_readable ? "%#x" : "?");
    if (is_readable) args.push_back(value(read));
  }
  return node_with(Op::Format, Type::String, unit_.format(format), std::move(args));
}

// The front end leaves the argument of process(...) in `module`, with a # before a number.
Node BodyLowering::named_process(const Expr& expr) {
  if (expr.module.starts_with('#')) return unit_.string(expr.module.substr(1));
  try {
    const std::string path = unit_.kernel().programs().path_of(expr.module);
    if (path.size() < unit_.program().limits.string_size) return unit_.string(path);
    fail(expr.location, "the program's path is longer than a string", {"raise -DMAXSTRINGLEN"});
  } catch (const Unreadable& cause) {
    fail(expr.location, cause.what(), cause.notes());
  }
}

}  // namespace boardtap::compile::lowering
