#include "probes/tracepoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "lang/probe_point.h"
#include "probes/location_sites.h"
#include "symbols/dwarf/source_search.h"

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

Unreadable needs_probe(std::string_view function, const std::string& why) {
  return {Reason::OptimisedOut,
          fmt::format("its arguments need a probe in {}, which {}", function, why)};
}

}  // namespace

Tracepoint::Tracepoint(symbols::TraceEvent event, symbols::Kernel& kernel, bool raw, bool as_event)
    : event_(std::move(event)), kernel_(kernel), raw_(raw), as_event_(as_event) {}

wire::Site Tracepoint::plain_site() const {
  return {.kind = wire::Tracepoint{event_.system + "/" + event_.name, raw_},
          .point = fmt::format("kernel.{}({})", as_event_ ? "event" : "trace",
                               lang::string_literal(event_.system + ":" + event_.name))};
}

Tracepoint::Variables Tracepoint::seen_in(const symbols::Scope& scope,
                                          symbols::TextOffset probe) const {
  Variables found{.site = plain_site(), .scope = scope, .arguments = scope.parameters()};
  if (!found.arguments.empty()) found.arguments.erase(found.arguments.begin());
  if (!raw_) {
    found.site.kind = wire::Kprobe{.position = wire::Position::Inside,
                                   .offset = probe.bytes,
                                   .tracepoint = std::string(found.site.tracepoint())};
  }
  return found;
}

// GCC inlines __traceiter_NAME into the callers that share its file.
std::vector<std::shared_ptr<Tracepoint>> Tracepoint::inlined_copies(
    const symbols::Symbol& function) const {
  symbols::Kernel& image = kernel_.image_at(function.offset);
  const symbols::DebugInfo& info =
      image.debug_info("finding all its sites without BPF raw tracepoints");
  const symbols::SourcePattern pattern{std::string(function.name)};
  std::vector<std::shared_ptr<Tracepoint>> copies;
  for (const symbols::CodeLocation& location :
       symbols::SourceSearch(info, pattern).inlined_calls()) {
    for (const symbols::TextOffset probe : location.probes) {
      if (image.probe_rules().is_discarded(probe)) continue;
      std::optional<std::string> why = image.probe_rules().why_unprobeable(probe);
      if (location.is_conditional) why = "has a conditional instruction there";
      if (why) throw needs_probe(host_of(location, image), *why);
      auto copy = std::make_shared<Tracepoint>(event_, kernel_, raw_);
      copy->variables_.emplace(seen_in({info, location}, probe)).is_copy = true;
      copies.push_back(std::move(copy));
    }
  }
  return copies;
}

Tracepoint::Variables Tracepoint::carried_by(const symbols::TracepointCarrier& carrier) const {
  const symbols::Symbol& function = *carrier.function;
  symbols::Kernel& image = kernel_.image_at(function.offset);
  Variables found = seen_in(image.scope(function.offset, function.name), function.offset);
  if (raw_) return found;
  if (const auto why = image.probe_rules().why_unprobeable(function.offset)) {
    throw needs_probe(function.name, *why);
  }
  found.selector = carrier.event;
  if (!carrier.event) found.copies = inlined_copies(function);
  return found;
}

Tracepoint::Variables Tracepoint::find_arguments() const {
  if (as_event_) throw Unreadable(Reason::NoDebugInfo, "kernel.event always uses the fields");
  kernel_.types("reading its arguments");
  std::optional<Unreadable> first_failure;
  for (const auto& carrier : symbols::tracepoint_carriers(kernel_, event_.name)) {
    try {
      return carried_by(carrier);
    } catch (const Unreadable& failure) {
      if (!first_failure) first_failure = failure;
    }
  }
  throw first_failure.value_or(
      Unreadable(Reason::NoDebugInfo, "there is no type information for its arguments"));
}

const Tracepoint::Variables& Tracepoint::variables() {
  if (variables_) return *variables_;
  try {
    return variables_.emplace(find_arguments());
  } catch (const Unreadable& cause) {
    auto fields = symbols::recorded_fields(kernel_, event_);
    if (!fields) throw;
    Variables found{.site = plain_site(), .fields = std::move(*fields), .why_fields = cause.what()};
    found.site.as<wire::Tracepoint>()->is_raw = false;
    return variables_.emplace(std::move(found));
  }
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
