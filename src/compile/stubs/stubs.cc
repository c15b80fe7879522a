#include "compile/stubs/stubs.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "arch/host/code.h"
#include "compile/ir/placed_failure.h"
#include "compile/ir/warning_counters.h"
#include "symbols/user/programs.h"
#include "wire/plan/user_plan.h"

namespace boardtap::compile {
namespace {

using arch::stub::Patch;
using arch::stub::Probe;
using wire::Mechanism;
using wire::Position;
using wire::Trigger;

constexpr const char* kTriggerPoint = "the trigger of stubs";

// The handler that saves values for @entry comes just before the one that it serves.
bool saves_for_next(const ir::Program& program, size_t handler) {
  if (handler + 1 >= program.handlers.size()) return false;
  const ir::Handler& next = program.handlers[handler + 1];
  const wire::Site& site = program.handlers[handler].site;
  return site.trigger() == Trigger::UserEntry && next.site.trigger() == Trigger::UserReturn &&
         site.point == next.site.point;
}

// Adds a handler that counts what a stub tells it, and one that warns of that at the end.
uint32_t add_notice(ir::Program& program, const wire::UserProbe& stub, const std::string& point,
                    const std::string& format) {
  ir::Handler counter{{stub, point}};
  counter.code.body = add_counter(program, point + stub.path);
  add_warning(program, counter.code.body, format);
  program.handlers.push_back(std::move(counter));
  return static_cast<uint32_t>(program.handlers.size() - 1);
}

// None if a kprobe can be at its entry.
std::optional<std::string> why_no_kprobe(symbols::Kernel& kernel, const char* name) {
  const symbols::Symbol* function = kernel.symbols().find(name);
  if (function == nullptr) return "this kernel lacks";
  return kernel.probe_rules().why_unprobeable(function->offset);
}

wire::Site kprobe_trigger(symbols::Kernel& kernel, arch::Cpu cpu, wire::Place place) {
  const char* name = arch::code_traits(cpu).stub_trigger;
  if (const auto why = why_no_kprobe(kernel, name)) {
    throw PlacedFailure(place, fmt::format("a probe in 32-bit code needs one in the kernel's {}, "
                                           "which {}",
                                           name, *why));
  }
  return {.kind = wire::Kprobe{.anchor = {name}}, .point = kTriggerPoint, .is_stub_trigger = true};
}

// Both ways of asking for seccomp go through the first, unless it has been inlined.
std::vector<std::string> seccomp_sites(symbols::Kernel& kernel, arch::Cpu cpu) {
  const std::string wrapper = arch::traits(cpu).system_call.wrapper_prefix;
  for (const std::vector<std::string>& names : std::initializer_list<std::vector<std::string>>{
           {"do_seccomp"},
           {"prctl_set_seccomp", wrapper + "sys_seccomp"},
           {"prctl_set_seccomp", "sys_seccomp"}}) {
    const auto is_refused = [&](const std::string& name) {
      return why_no_kprobe(kernel, name.c_str()).has_value();
    };
    if (std::ranges::none_of(names, is_refused)) return names;
  }
  return {};
}

bool has_returns(const StubFile& file) {
  return std::ranges::any_of(
      file.patches, [](const Patch& patch) { return !patch.probes[0].return_selectors.empty(); });
}

}  // namespace

// Makes the patches of each file, and gives the reasons of the handlers that have none.
std::map<uint32_t, std::string> Stubs::refusals(const ir::Program& program) {
  for (auto& [path, file] : files_) file.patches.clear();
  std::map<std::string, std::map<uint32_t, std::vector<uint32_t>>> handlers;
  for (uint32_t i = 0; i < program.handlers.size(); i++) {
    if (!program.handlers[i].site.is_stub()) continue;
    const wire::UserProbe& site = *program.handlers[i].site.user();
    if (!handlers.contains(site.path)) open_guarded(site.path);
    const arch::stub::CodeFile& code = *files_.at(site.path).read.code;
    handlers[site.path][code.probe_address(static_cast<uint32_t>(site.address), site.is_thumb,
                                           site.position == Position::Inside)]
        .push_back(i);
  }
  std::map<uint32_t, std::string> refused;
  for (const auto& [path, at_addresses] : handlers) {
    StubFile& file = files_.at(path);
    if (file.read.code->cpu().has_uprobes) {
      const auto trigger = file.read.code->find_trigger(probed_[path]);
      file.trigger = trigger.value_or(arch::stub::UprobeTrigger());
      if (!trigger) {
        file.why_no_returns = "it may end in a tail call, which needs a stub, and " + path +
                              " has no PLT for one to go through";
      }
    }
    arch::stub::Patches patches{file.hooks};
    for (const auto& [address, numbers] : at_addresses) {
      Probe probe{address};
      for (const uint32_t i : numbers) {
        const Position position = program.handlers[i].site.user()->position;
        const bool is_return = position == Position::Return;
        std::optional<std::string> why;
        if (position != Position::Inside) why = file.read.code->why_not_entry(address);
        if (!why && (is_return || saves_for_next(program, i))) {
          why = file.why_no_returns ? file.why_no_returns : file.read.code->why_not_return(address);
        }
        if (why) {
          refused[i] = *why;
        } else {
          probe.is_entry |= position != Position::Inside;
          (is_return ? probe.return_selectors : probe.selectors).push_back(i);
        }
      }
      if (probe.selectors.empty() && probe.return_selectors.empty()) continue;
      if (const auto why = file.read.code->add(probe, patches)) {
        for (const uint32_t i : numbers) refused.emplace(i, *why);
      }
    }
    file.patches = patches.all;
  }
  refuse_uprobes_on_hooks(program, refused);
  return refused;
}

void Stubs::refuse_uprobes_on_hooks(const ir::Program& program,
                                    std::map<uint32_t, std::string>& refused) const {
  for (uint32_t i = 0; i < program.handlers.size(); i++) {
    if (!program.handlers[i].site.is_uprobe()) continue;
    const wire::UserProbe& site = *program.handlers[i].site.user();
    const auto guard = files_.find(site.path);
    if (guard == files_.end()) continue;
    for (const Patch& hook : guard->second.hooks) {
      if (site.address == hook.address || site.address == hook.probes[0].address) {
        refused.emplace(i, arch::stub::kHookIsThere);
      }
    }
  }
}

// The kernel would step over a patched instruction by running the file's own.
void Stubs::give_neighbours_stubs(ir::Program& program) const {
  for (ir::Handler& handler : program.handlers) {
    if (!handler.site.is_uprobe()) continue;
    wire::UserProbe& site = *handler.site.user();
    const auto found = files_.find(site.path);
    if (found == files_.end()) continue;
    const StubFile& file = found->second;
    const auto at = static_cast<uint32_t>(site.address);
    if (site.position != Position::Return &&
        std::ranges::binary_search(file.patches, at, {}, &Patch::address)) {
      site.mechanism = Mechanism::UprobeStub;
    }
    if (site.mechanism != Mechanism::UprobeStub) continue;
    site.selector_register = file.trigger.selector_register;
    site.trigger_address = file.trigger.address;
  }
}

void Stubs::choose(ir::Program& program, const Places& places, lang::Warnings& warnings) {
  const auto is_stub = [](const ir::Handler& handler) { return handler.site.is_stub(); };
  const auto first = std::ranges::find_if(program.handlers, is_stub);
  if (first == program.handlers.end()) return;
  const wire::Place place = first->place;

  for (const ir::Handler& handler : program.handlers) {
    if (const wire::UserProbe* site = handler.site.user()) {
      probed_[site->path].insert(static_cast<uint32_t>(site->address));
    }
  }
  const std::map<uint32_t, std::string> refused = refusals(program);
  size_t sites = 0;
  size_t skipped = 0;
  std::optional<PlacedFailure> example;
  std::vector<ir::Handler> kept;
  for (uint32_t i = 0; i < program.handlers.size(); i++) {
    ir::Handler& handler = program.handlers[i];
    const bool counts = handler.site.user() && !saves_for_next(program, i);
    sites += counts ? 1 : 0;
    const auto why = refused.find(i);
    if (why == refused.end()) {
      kept.push_back(std::move(handler));
    } else if (counts) {
      const std::string reason = handler.site.point + ": " + why->second;
      if (!handler.site.optional) {
        throw PlacedFailure(handler.place, "cannot probe " + reason,
                            {"probe a function that calls it, or another line"});
      }
      if (skipped++ == 0) example.emplace(handler.place, reason);
    }
  }
  program.handlers = std::move(kept);
  if (example) {
    const std::string message = fmt::format("{} of {} sites cannot be patched safely, such as {}",
                                            skipped, sites, example->what());
    if (skipped == sites) throw PlacedFailure(example->place(), message);
    warnings.push_back(places.diagnostic(example->place(), message));
  }
  give_neighbours_stubs(program);
  refusals(program);  // The handlers have new numbers.
  add_own_handlers(program, place);
}

void Stubs::add_own_handlers(ir::Program& program, wire::Place place) {
  script_handlers_ = program.handlers.size();
  const char* lost =
      "missed %d returns: their functions are called from more places, or by longer chains of tail "
      "calls, than there are thunks";
  std::vector<wire::Site> triggers;
  std::optional<uint32_t> kprobe_lost;
  bool has_kprobe_trigger = false;
  wire::UserProbe by_kprobe{.mechanism = Mechanism::KprobeStub};
  for (auto& [path, file] : files_) {
    if (file.patches.empty()) continue;
    if (!file.read.code->cpu().has_uprobes) {
      has_kprobe_trigger = true;
      by_kprobe.cpu = file.read.code->cpu().cpu;
      if (has_returns(file) && !kprobe_lost)
        kprobe_lost = add_notice(program, by_kprobe, "lost returns", lost);
      file.lost_handler = kprobe_lost.value_or(0);
      continue;
    }
    const auto is_its = [&path = path](const ir::Handler& each) {
      return each.site.uses(Mechanism::UprobeStub) && each.site.user()->path == path;
    };
    const wire::UserProbe& any = *std::ranges::find_if(program.handlers, is_its)->site.user();
    wire::UserProbe site{.cpu = any.cpu,
                         .path = path,
                         .build_id = any.build_id,
                         .address = file.trigger.address,
                         .offset = file.read.code->offset_of(file.trigger.address),
                         .selector_register = any.selector_register,
                         .trigger_address = any.trigger_address};
    triggers.push_back({.kind = site, .point = kTriggerPoint, .is_stub_trigger = true});
    site.mechanism = Mechanism::UprobeStub;
    file.lost_handler = add_notice(program, site, "lost returns", lost);
  }
  if (has_kprobe_trigger) {
    confined_handler_ = add_notice(program, by_kprobe, "seccomp",
                                   "probes were disabled in a process that asked for seccomp, "
                                   "whose filter could have killed it for them (%d in all)");
    triggers.push_back(kprobe_trigger(kernel_, facts_.cpu, place));
    has_seccomp_ = kernel_.symbols().find("prctl_set_seccomp") != nullptr;
    if (has_seccomp_) seccomp_sites_ = seccomp_sites(kernel_, facts_.cpu);
  }
  for (wire::Site& site : triggers) program.handlers.push_back({std::move(site)});
  if (program.handlers.size() > 1U << wire::kSelectorProbeShift) {
    throw PlacedFailure(place, "a script that probes code by stubs can have at most 65,536 sites");
  }
}

}  // namespace boardtap::compile
