#include "agent/sources/ftrace/filter_text.h"

#include <algorithm>

namespace boardtap::agent::ftrace {
namespace {

using wire::Fetch;
using wire::HitFilter;
using Kind = HitFilter::Kind;

std::string compared(const std::string& field, HitFilter::Relation relation,
                     const std::string& value) {
  constexpr const char* kOperators[] = {" == ", " != ", " < ", " >= ", " > ", " <= "};
  return field + kOperators[static_cast<size_t>(relation)] + value;
}

// The name of the field that has the value, as the filter's type. Empty if none has.
std::string field_name(const HitFilter& filter, const FilterContext& context) {
  const Fetch& fetch = context.probe.fetches[filter.fetch];
  const Layout& layout = *context.layout;
  for (const Layout::View& view : layout.views) {
    if (view.fetch == filter.fetch && view.size == filter.size &&
        view.is_signed == filter.is_signed) {
      return "arg" + std::to_string(view.argument);
    }
  }
  const std::string argument = "arg" + std::to_string(layout.places[filter.fetch].argument);
  for (const linux::Field& field : context.format->fields) {
    const bool is_it = fetch.kind == Fetch::Kind::Field
                           ? field.offset == fetch.offset && field.size == fetch.size
                           : field.name == argument;
    if (is_it && field.size == filter.size && field.is_signed == filter.is_signed)
      return field.name;
  }
  return "";
}

std::string value_text(const HitFilter& filter, const FilterContext& context) {
  const std::string field = context.format != nullptr ? field_name(filter, context) : "";
  return field.empty() ? "" : compared(field, filter.relation, std::to_string(filter.number));
}

// With marks, a read that fails half way has still left the mark in its last byte.
std::string fault_text(const HitFilter& filter, const FilterContext& context) {
  const Fetch& fetch = context.probe.fetches[filter.fetch];
  if (context.format == nullptr || fetch.kind != Fetch::Kind::Number) return "";
  const std::string field = "arg" + std::to_string(context.layout->places[filter.fetch].argument);
  if (!context.layout->has_marks()) {
    return fetch.is_certain ? kNoHit : context.layout->fails_as_zero() ? field + " == 0" : "";
  }
  const uint32_t spare = 64 - 8 * fetch.size;
  const uint64_t first = kFirstMark & ~(UINT64_MAX >> 8);
  const auto number = [&](uint64_t top) {
    const bool is_signed = fetch.is_signed || fetch.size == 8;
    return is_signed ? std::to_string(static_cast<int64_t>(top) >> spare)
                     : std::to_string(top >> spare);
  };
  return "(" + field + " >= " + number(first) + " && " + field +
         " <= " + number(first | UINT64_MAX >> 8) + ")";
}

// COMM is the current thread's, whereas some events have a comm of their own.
std::string name_text(const HitFilter& filter) {
  const bool is_plain = std::ranges::all_of(
      filter.text, [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '\\'; });
  if (!is_plain || filter.text.empty() || filter.text.size() > 15) return "";
  return compared("COMM", filter.relation, '"' + filter.text + '"');
}

// A record has no process id, and the target may start threads at any time.
std::string target_text(const OwnProcesses& own) {
  std::string text;
  for (const uint32_t pid : own) {
    if (text.empty() || pid != own.front()) {
      text += (text.empty() ? "(common_pid != " : " && common_pid != ") + std::to_string(pid);
    }
  }
  return text + ")";
}

std::string text_of(const HitFilter& filter, const FilterContext& context) {
  switch (filter.kind) {
    case Kind::InTarget:
      return target_text(context.own);
    case Kind::Faults:
      return fault_text(filter, context);
    case Kind::Value:
      return value_text(filter, context);
    case Kind::Thread:
      return compared("common_pid", filter.relation, std::to_string(filter.number));
    case Kind::Name:
      return name_text(filter);
    default:
      break;
  }
  const bool is_any = filter.kind == Kind::Any;
  std::string text;
  for (const HitFilter& part : filter.parts) {
    const std::string more = text_of(part, context);
    if (more.empty() && is_any) return "";
    if (!more.empty()) text += (text.empty() ? "(" : is_any ? " || " : " && ") + more;
  }
  if (text.empty()) return is_any ? kNoHit : "";
  return text + ")";
}

}  // namespace

std::string filter_text(const FilterContext& context) {
  return text_of(context.probe.filter, context);
}

bool is_target_only(const HitFilter& filter) {
  if (filter.kind == Kind::All) return std::ranges::any_of(filter.parts, is_target_only);
  if (filter.kind == Kind::Any) return std::ranges::all_of(filter.parts, is_target_only);
  return filter.kind == Kind::InTarget;
}

}  // namespace boardtap::agent::ftrace
