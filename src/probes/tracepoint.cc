#include "probes/tracepoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "lang/probe_point.h"

namespace boardtap::probes {
namespace {

using symbols::Expression;
using symbols::Piece;
using symbols::Unreadable;
using Reason = Unreadable::Reason;

// A raw tracepoint has each argument in 64 bits, even a small struct on a 32-bit CPU.
symbols::Place raw_argument(uint32_t index, const symbols::Type& type) {
  const Expression word = Expression::register_word(index);
  if (type.kind() != symbols::Type::Kind::Record) return {{Piece::Kind::Computed, word, 8}};
  return {{Piece::Kind::Computed, symbols::extract_bits(word, 0, 32, false), 4},
          {Piece::Kind::Computed, symbols::extract_bits(word, 32, 32, false), 4}};
}

}  // namespace

Tracepoint::Tracepoint(symbols::TraceEvent event, symbols::Kernel& kernel, bool raw)
    : event_(std::move(event)), kernel_(kernel), raw_(raw) {}

wire::Site Tracepoint::plain_site() const {
  return {.trigger = raw_ ? wire::Trigger::Tracepoint : wire::Trigger::Event,
          .point = fmt::format("kernel.trace({})",
                               lang::string_literal(event_.system + ":" + event_.name)),
          .event = event_.system + "/" + event_.name};
}

void Tracepoint::find_arguments(Variables& found) const {
  kernel_.types("reading its arguments");
  const auto carrier = symbols::tracepoint_carrier(kernel_, event_.name);
  if (!carrier) throw Unreadable(Reason::NoDebugInfo, "nothing describes its arguments");
  const symbols::Symbol& function = *carrier->function;
  symbols::Kernel& image = kernel_.image_at(function.offset);
  const symbols::Scope scope = image.scope(function.offset, function.name);
  if (!raw_) {
    if (const auto why = image.probe_rules().why_unprobeable(function.offset)) {
      throw Unreadable(
          Reason::OptimisedOut,
          fmt::format("its arguments need a probe on {}, which {}", function.name, *why));
    }
    found.site.trigger = wire::Trigger::KernelEntry;
    found.site.text_offset = function.offset.bytes;
    found.selector = carrier->event;
  }
  found.scope = scope;
  found.arguments = scope.parameters();
  if (!found.arguments.empty()) found.arguments.erase(found.arguments.begin());
}

const Tracepoint::Variables& Tracepoint::variables() {
  if (variables_) return *variables_;
  Variables found{plain_site()};
  try {
    find_arguments(found);
  } catch (const Unreadable& cause) {
    auto fields = symbols::recorded_fields(kernel_, event_);
    if (!fields) throw;
    found.site.trigger = wire::Trigger::Event;
    found.fields = std::move(*fields);
    found.why_fields = cause.what();
  }
  return variables_.emplace(std::move(found));
}

symbols::Value Tracepoint::argument(std::string_view name) {
  const Variables& all = variables();
  const auto found = std::ranges::find(all.arguments, name, &symbols::Variable::name);
  if (!all.scope || found == all.arguments.end()) throw no_such(name);
  if (!raw_) return all.scope->variable(name);
  const auto index = static_cast<uint32_t>(found - all.arguments.begin());
  return {found->type, raw_argument(index, found->type), fmt::format("${}", name)};
}

const symbols::EventField& Tracepoint::field(std::string_view name) {
  const Variables& all = variables();
  const auto found = std::ranges::find(all.fields, name, &symbols::EventField::name);
  if (found == all.fields.end()) throw no_such(name);
  return *found;
}

Unreadable Tracepoint::no_such(std::string_view name) {
  const Variables& all = variables();
  std::string names;
  const auto add = [&](const std::string& each) { names += (names.empty() ? "$" : ", $") + each; };
  for (const symbols::Variable& each : all.arguments) add(each.name);
  for (const symbols::EventField& each : all.fields) add(each.name);
  std::vector<std::string> notes{names.empty() ? "it has none" : "here you can read " + names};
  if (!all.scope) notes.push_back("those are the fields that it records, since " + all.why_fields);
  // With fields alone, nobody can tell whether it has such an argument.
  return {all.scope ? Reason::NotDefined : Reason::NoDebugInfo,
          fmt::format("no variable '${}' in tracepoint {}:{}", name, event_.system, event_.name),
          notes};
}

}  // namespace boardtap::probes
