// syscall.NAME, nd_syscall.NAME and syscall_any, each with its .return.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "arch/host/system_call_table.h"
#include "probes/call_set.h"
#include "probes/family.h"
#include "probes/missing_function.h"

namespace boardtap::probes {
namespace {

using arch::SystemCall;

constexpr const char* kAny = "syscall_any";

bool can_end(const SystemCall& call, bool is_return) { return !is_return || !call.never_returns; }

Match match(const lang::ProbePoint& point, const Context& context) {
  const arch::Cpu cpu = context.kernel.identity().cpu;
  if (cpu == arch::Cpu::Other) return explain_no_kernel();
  CallSet set{point.components[0].name, point.components.back().name == "return"};
  const std::string name = set.family == kAny ? "" : point.components[1].name;
  for (const SystemCall& call : arch::system_calls(cpu)) {
    const bool is_named =
        name.empty() || call.name == name || call.script_name == name || call.older_name == name;
    if (is_named && can_end(call, set.is_return)) set.calls.push_back(&call);
  }
  if (set.calls.empty())
    return no_match(fmt::format("{} has no system call '{}'", arch::traits(cpu).title, name));
  return {.sites = {site_for(std::move(set))}};
}

}  // namespace

Site site_for(CallSet set) {
  const std::string_view first = set.calls.empty() ? "" : set.calls.front()->script_name;
  const bool is_one = !set.with_unknown && std::ranges::all_of(set.calls, [&](const auto* call) {
    return call->script_name == first;
  });
  wire::Site site{
      .kind = wire::Kprobe{set.is_return ? wire::Position::Return : wire::Position::Entry},
      .point = set.family,
      .function = is_one ? fmt::format("sys_{}", first) : ""};
  if (set.family != kAny) {
    std::set<std::string_view> names;
    for (const SystemCall* call : set.calls) names.insert(call->script_name);
    std::string list;
    for (const std::string_view name : names) list += fmt::format(",{}", name);
    constexpr size_t kMaxListed = 8;
    site.point += is_one                                       ? "." + list.substr(1)
                  : names.empty() || names.size() > kMaxListed ? ".*"
                                                               : ".{" + list.substr(1) + "}";
  }
  if (set.is_return) site.point += ".return";
  return {.wire = std::move(site), .calls = std::make_shared<const CallSet>(std::move(set))};
}

std::vector<CallSet> joined_calls(const std::vector<const Site*>& sites, arch::Cpu cpu) {
  // The calls lie in one vector, so their addresses rise with their keys.
  std::map<std::pair<std::string, bool>, std::set<const SystemCall*>> joined;
  for (const Site* site : sites) {
    const CallSet& set = *site->calls;
    joined[{set.family, set.is_return}].insert(set.calls.begin(), set.calls.end());
  }
  std::vector<CallSet> sets;
  for (const auto& [kind, calls] : joined) {
    CallSet& set =
        sets.emplace_back(CallSet{kind.first, kind.second, {calls.begin(), calls.end()}});
    set.with_unknown =
        std::ssize(calls) == std::ranges::count_if(arch::system_calls(cpu), [&](const auto& call) {
          return can_end(call, set.is_return);
        });
  }
  return sets;
}

std::string why_rarely_hit(const CallSet& set, arch::Cpu cpu) {
  if (set.calls.empty() || set.calls.front()->key < wire::kCompatCall) return "";
  const std::string_view name = set.calls.front()->script_name;
  const auto replacement = arch::replacement_system_call(cpu, name);
  return fmt::format("only 32-bit programs call {}{}", name,
                     replacement ? fmt::format("; 64-bit ones call {}", *replacement) : "");
}

Family system_call_family() {
  std::map<std::string_view, bool> returns;
  for (const SystemCall& call : arch::all_system_calls()) {
    for (const std::string_view name : {call.name, call.script_name, call.older_name}) {
      if (!name.empty()) returns[name] = !call.never_returns;
    }
  }
  Family family{{kAny, fmt::format("{}.return", kAny)}, match};
  for (const char* start : {"syscall", "nd_syscall", "tp_syscall"}) {
    for (const auto& [name, has_return] : returns) {
      family.shapes.push_back(fmt::format("{}.{}", start, name));
      if (has_return) family.shapes.push_back(family.shapes.back() + ".return");
    }
  }
  return family;
}

}  // namespace boardtap::probes
