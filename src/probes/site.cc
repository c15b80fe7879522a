#include "probes/site.h"

#include <fmt/core.h>

#include "lang/probe_point.h"
#include "probes/user_place.h"
#include "symbols/dwarf/debug_info.h"

namespace boardtap::probes {

using symbols::Unreadable;

namespace {

// "fs/read_write.c:450". Empty for a function that is written in assembler.
std::string source_of(const Site& site, symbols::Kernel& kernel) {
  const symbols::TextOffset entry = site.text_offset();
  const symbols::DebugInfo& info = kernel.image_at(entry).debug_info("");
  if (info.has_index() && !site.location) {
    const auto found = info.index().definition(entry, site.symbol);
    if (!found || found->file.empty()) return "";
    return found->line != 0 ? fmt::format("{}:{}", found->file, found->line)
                            : std::string(found->file);
  }
  try {
    return scope_of(site, kernel).source();
  } catch (const Unreadable&) {
    return "";
  }
}

symbols::Scope scope_in_program(const Site& site, const wire::Site& described) {
  symbols::Program& program = *site.user->program;
  if (site.user->marker) {
    throw Unreadable(Unreadable::Reason::NotDefined,
                     fmt::format("probe {} has only $arg1 and so on", described.point),
                     {"give one a type with @cast($arg1, \"TYPE\"), and read a global with @var"});
  }
  if (site.location) return {program.debug_info(described.point), *site.location};
  return program.scope({site.user->wire.address}, site.symbol);
}

std::string point_in_program(const Site& site, const wire::Site& described) {
  try {
    const std::string source =
        site.symbol.empty() ? "" : scope_in_program(site, described).source();
    if (source.empty()) return described.point;
    return fmt::format("{}.function({}){}", site.user->head,
                       lang::string_literal(described.function + "@" + source), site.suffix);
  } catch (const Unreadable&) {
    return described.point;
  }
}

}  // namespace

symbols::Scope scope_of(const Site& site, symbols::Kernel& kernel) {
  if (site.wire && site.user) return scope_in_program(site, *site.wire);
  if (site.wire && site.calls) {
    throw Unreadable(Unreadable::Reason::NotDefined,
                     fmt::format("probe {} has no such $variable", site.wire->point),
                     {"-L lists a system call's variables; $NAME is an argument as a number"});
  }
  if (!site.wire || (site.symbol.empty() && !site.location)) {
    throw Unreadable(
        Unreadable::Reason::NotDefined,
        fmt::format("probe {} has no $variables", site.wire ? site.wire->point : "never"),
        {"kernel.function, kernel.statement, kernel.trace and module probes have them"});
  }
  symbols::Kernel& image = kernel.image_at(site.text_offset());
  if (site.location) return {image.debug_info(site.wire->point), *site.location};
  return image.scope(site.text_offset(), site.symbol);
}

std::string full_point(const Site& site, symbols::Kernel& kernel) {
  if (!site.wire) return "never";
  if (site.user) return point_in_program(site, *site.wire);
  if (site.symbol.empty() || !kernel.image_at(site.text_offset()).debug_info_at_hand()) {
    return site.wire->point;
  }
  const std::string source = source_of(site, kernel);
  if (source.empty()) return site.wire->point;
  return fmt::format("{}.function({}){}",
                     site.wire->point.substr(0, site.wire->point.find(".function(")),
                     lang::string_literal(site.wire->function + "@" + source), site.suffix);
}

}  // namespace boardtap::probes
