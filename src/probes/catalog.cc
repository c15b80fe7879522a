#include "probes/catalog.h"

#include <algorithm>
#include <utility>

#include "probes/call_set.h"
#include "probes/execution_context.h"
#include "probes/family.h"

namespace boardtap::probes {
namespace {

// Each with whether its probes need the kernel.
const std::vector<std::pair<Family, bool>>& families() {
  static const std::vector<std::pair<Family, bool>> table{
      {lifetime_family(), false},        {timer_family(), false},  {kernel_function_family(), true},
      {kernel_statement_family(), true}, {module_family(), true},  {kprobe_family(), true},
      {tracepoint_family(), true},       {profile_family(), true}, {system_call_family(), true},
      {procfs_family(), false},          {process_family(), true}};
  return table;
}

Match match(const lang::ProbePoint& point, const Context& context) {
  const std::string shape = lang::shape_of(point);
  for (const auto& [family, needs_kernel] : families()) {
    if (std::ranges::find(family.shapes, shape) != family.shapes.end()) {
      if (needs_kernel && context.options.on_kernel_point) context.options.on_kernel_point();
      return family.match(point, context);
    }
  }
  return explain_unsupported(point);
}

}  // namespace

Catalog::Catalog(symbols::Kernel& kernel, CatalogOptions options)
    : kernel_(kernel), options_(std::move(options)) {}

lang::Resolution Catalog::resolve(const lang::ProbePoint& point) {
  const std::string text = lang::to_string(point);
  if (const auto known = resolved_.find(text); known != resolved_.end()) return known->second;

  Match found = match(point, {kernel_, options_});
  // A module can lack DWARF though the vmlinux is at hand, and trying again would not help that.
  lacks_inlined_ |= found.lacks_inlined && !kernel_.debug_info_at_hand();
  lang::Resolution resolution{.message = std::move(found.message), .notes = std::move(found.notes)};
  for (Site& each : found.sites) {
    resolution.sites.push_back(static_cast<lang::SiteId>(sites_.size()));
    resolution.is_shared = each.calls != nullptr;
    if (each.wire && each.calls == nullptr)
      each.wire->context = execution_context(*each.wire, kernel_);
    sites_.push_back(std::move(each));
  }
  for (const std::string& warning : found.warnings) {
    if (options_.warn) options_.warn(point.location, warning);
  }
  return resolved_[text] = std::move(resolution);
}

std::vector<std::string> Catalog::shapes() const {
  std::vector<std::string> all;
  for (const auto& [family, needs_kernel] : families()) {
    all.insert(all.end(), family.shapes.begin(), family.shapes.end());
  }
  return all;
}

std::vector<lang::SharedSite> Catalog::share(const std::vector<lang::SiteId>& sites,
                                             const std::vector<std::string>* names,
                                             const lang::Location& point) {
  const arch::Cpu cpu = kernel_.identity().cpu;
  std::vector<const Site*> parts;
  parts.reserve(sites.size());
  for (const lang::SiteId id : sites) parts.push_back(&site(id));
  std::vector<lang::SharedSite> shared;
  for (CallSet& set : joined_calls(parts, cpu)) {
    const std::string rare = why_rarely_hit(set, cpu);
    if (!rare.empty() && names != nullptr && options_.warn) options_.warn(point, rare);
    if (names != nullptr && options_.features) set.features = options_.features();
    for (CallGroup& group : group_calls(set, names, cpu)) {
      shared.push_back({static_cast<lang::SiteId>(sites_.size()), std::move(group.bindings)});
      sites_.push_back(site_for(std::move(group.set)));
    }
  }
  return shared;
}

}  // namespace boardtap::probes
