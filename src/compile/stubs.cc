#include "compile/stubs.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "arch/stub/image.h"
#include "compile/notices.h"
#include "compile/placed_failure.h"
#include "symbols/code_files.h"
#include "symbols/probe_rules.h"
#include "symbols/programs.h"
#include "wire/user_plan.h"
#include "wire/user_site.h"

namespace boardtap::compile {
namespace {

using arch::stub::Hook;
using arch::stub::Patch;
using arch::stub::Probe;
using wire::Trigger;

wire::UserSite user_site(const wire::Site& site) {
  return value_or_throw(wire::decode<wire::UserSite>(site.user));
}

uint32_t address_of(const wire::Site& site) {
  return static_cast<uint32_t>(site.text_offset) | (user_site(site).is_thumb ? 1 : 0);
}

bool is_before(const wire::Facts& facts, char version) {
  return facts.machine.starts_with("armv") && facts.machine.size() > 4 &&
         facts.machine[4] < version;
}

// The handler that saves values for @entry comes just before the one that it serves.
bool saves_for_next(const ir::Program& program, size_t handler) {
  if (handler + 1 >= program.handlers.size()) return false;
  const ir::Handler& next = program.handlers[handler + 1];
  const wire::Site& site = program.handlers[handler].site;
  return site.trigger == Trigger::UserEntry && next.site.trigger == Trigger::UserReturn &&
         site.point == next.site.point;
}

// Adds a handler that counts what a stub tells it, and one that warns of that at the end.
uint32_t add_notice(ir::Program& program, const std::string& name, const std::string& format) {
  ir::Handler counter{{.trigger = Trigger::UserEntry, .point = name, .user_word = 4}};
  counter.code.body = add_counter(program, name);
  add_warning(program, counter.code.body, format);
  program.handlers.push_back(std::move(counter));
  return static_cast<uint32_t>(program.handlers.size() - 1);
}

// For a library that names none, or names musl's, which only a program's loader shows the way to.
// The agent checks that a process has this one.
const symbols::Program* usual_c_library(symbols::Kernel& kernel) {
  try {
    symbols::Programs& programs = kernel.programs();
    const symbols::Program* library =
        programs.has_target() ? programs.c_library(programs.of_target()) : nullptr;
    if (library != nullptr && library->word_size() == 4) return library;
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the target may be a script.
  }
  for (const char* path : {"/lib/arm-linux-gnueabihf/libc.so.6", "/lib/arm-linux-gnueabi/libc.so.6",
                           "/lib/libc.so.6", "/lib/ld-musl-armhf.so.1", "/lib/ld-musl-arm.so.1"}) {
    try {
      const symbols::Program& library = kernel.programs().named(path);
      if (library.word_size() == 4) return &library;
    } catch (const Failure&) {
      continue;
    }
  }
  return nullptr;
}

// It finds its tables without asking the C library, so it cannot be told of the thunks.
bool has_llvm_unwinder(symbols::Programs& programs, symbols::Program& user,
                       const arch::stub::CodeFile& code) {
  constexpr const char* kLibrary = "libunwind.so.1";
  if (code.function("__unw_init_local") != nullptr || code.function("unw_init_local") != nullptr) {
    return true;
  }
  const std::vector<std::string> needed = user.dynamic_strings(DT_NEEDED);
  if (std::ranges::count(needed, kLibrary) > 0) return true;
  const auto may_need_it = [](const std::string& name) { return name.starts_with("libc++"); };
  try {
    return std::ranges::any_of(needed, may_need_it) && !programs.libraries(user, kLibrary).empty();
  } catch (const Failure&) {
    return false;
  }
}

wire::Site trigger_site(symbols::Kernel& kernel, wire::Cpu cpu, wire::Place place) {
  const char* name = cpu == wire::Cpu::Arm ? "arm_syscall" : "compat_arm_syscall";
  const symbols::Symbol* function = kernel.symbols().find(name);
  const auto why = function != nullptr ? kernel.probe_rules().why_unprobeable(function->offset)
                                       : std::optional<std::string>("this kernel lacks");
  if (why) {
    throw PlacedFailure(place, fmt::format("a probe in 32-bit code needs one in the kernel's {}, "
                                           "which {}",
                                           name, *why));
  }
  return {
      .trigger = Trigger::KernelEntry, .point = std::string(wire::kStubTrigger), .anchor = name};
}

}  // namespace

struct Stubs::File {
  symbols::PatchableFile read;
  std::string build_id;
  std::vector<Patch> hooks;  // Only in a guard: a C library, or a static program.
  std::string guard;         // The path of that, if there is one.
  std::optional<std::string> why_no_returns;
  std::optional<std::string> why_unguarded;  // Against seccomp.
  std::vector<Patch> patches;                // Their selectors are numbers of handlers.
};

Stubs::Stubs(symbols::Kernel& kernel, const wire::Facts& facts) : kernel_(kernel), facts_(facts) {}
Stubs::~Stubs() = default;

Stubs::File& Stubs::open(const std::string& path, const std::string& build_id) {
  std::unique_ptr<File>& file = files_[path];
  if (!file) {
    const symbols::Program& program = kernel_.programs().at(path);
    file = std::make_unique<File>(
        File{symbols::read_patchable(program.code_path(), program.debug_path()), build_id});
  }
  return *file;
}

void Stubs::find_guard(File& file, const std::string& path) {
  const char* risk = "an exception could not pass a return probe, since ";
  const bool is_static = !file.read.is_library && !file.read.needs_libraries;
  const symbols::Program* library = &kernel_.programs().at(path);
  std::string missing = "its C library was not found";
  // musl's may have no name of its own.
  const bool is_own_guard = is_static || file.read.code.function("__libc_start_main") != nullptr;
  try {
    if (!is_own_guard) library = kernel_.programs().c_library(kernel_.programs().at(path));
  } catch (const Failure& failure) {
    library = nullptr;
    missing = failure.what();
  }
  if (library == nullptr) library = usual_c_library(kernel_);
  if (library == nullptr) {
    file.why_unguarded = missing;
    file.why_no_returns = risk + missing;
    return;
  }
  File& guard = open(library->path(), library->build_id());
  arch::stub::Patches hooks(guard.read.code, !is_before(facts_, '7'));
  bool unwinds = is_static && guard.read.code.function("_Unwind_RaiseException") == nullptr;
  for (const Probe& hook : arch::stub::hooks_of(guard.read.code)) {
    const bool is_made = !hooks.add(hook);
    unwinds |= is_made && (hook.hook == Hook::FindTable || hook.hook == Hook::SearchTable);
    if (!is_made && (hook.hook == Hook::Prctl || hook.hook == Hook::Syscall)) {
      file.why_unguarded = "prctl or syscall cannot be patched in " + library->path();
    }
  }
  // A static program with symbols has neither if it calls neither.
  if (guard.read.code.function(is_static ? "__libc_start_main" : "prctl") == nullptr) {
    file.why_unguarded = library->path() + " has no symbol for prctl";
  }
  guard.hooks = hooks.all();
  if (!guard.hooks.empty()) file.guard = library->path();
  if (!unwinds) file.why_no_returns = risk + library->path() + " has no unwinder to hook";
  if (has_llvm_unwinder(kernel_.programs(), kernel_.programs().at(path), file.read.code)) {
    file.why_no_returns = risk + path + " is linked to LLVM's libunwind";
  }
}

// Makes the patches of each file, and gives the reasons of the handlers that have none.
std::map<uint32_t, std::string> Stubs::refusals(const ir::Program& program) {
  std::map<std::string, std::map<uint32_t, std::vector<uint32_t>>> handlers;
  for (uint32_t i = 0; i < program.handlers.size(); i++) {
    const wire::Site& site = program.handlers[i].site;
    if (!site.is_stub()) continue;
    if (!handlers.contains(site.anchor)) {
      find_guard(open(site.anchor, kernel_.programs().at(site.anchor).build_id()), site.anchor);
    }
    handlers[site.anchor][address_of(site)].push_back(i);
  }
  std::map<uint32_t, std::string> refused;
  for (const auto& [path, at_addresses] : handlers) {
    File& file = *files_.at(path);
    arch::stub::Patches patches(file.read.code, !is_before(facts_, '7'), file.hooks);
    for (const auto& [address, numbers] : at_addresses) {
      Probe probe{address};
      for (const uint32_t i : numbers) {
        const wire::Site& site = program.handlers[i].site;
        const bool is_return = site.trigger == Trigger::UserReturn;
        std::optional<std::string> why;
        if (!site.is_inside) why = arch::stub::why_not_entry(file.read.code, address);
        if (!why && (is_return || saves_for_next(program, i))) {
          why = file.why_no_returns ? file.why_no_returns
                                    : arch::stub::why_not_return(file.read.code, address);
        }
        if (why) {
          refused[i] = *why;
        } else {
          probe.is_entry |= !site.is_inside;
          (is_return ? probe.return_selectors : probe.selectors).push_back(i);
        }
      }
      if (probe.selectors.empty() && probe.return_selectors.empty()) continue;
      if (const auto why = patches.add(probe)) {
        for (const uint32_t i : numbers) refused.emplace(i, *why);
      }
    }
    file.patches = patches.all();
  }
  return refused;
}

void Stubs::choose(ir::Program& program, const Places& places, lang::Warnings& warnings) {
  const auto is_stub = [](const ir::Handler& handler) { return handler.site.is_stub(); };
  const auto first = std::ranges::find_if(program.handlers, is_stub);
  if (first == program.handlers.end()) return;
  const wire::Place place = first->place;

  const std::map<uint32_t, std::string> refused = refusals(program);
  size_t sites = 0;
  size_t skipped = 0;
  std::optional<PlacedFailure> example;
  std::vector<ir::Handler> kept;
  for (uint32_t i = 0; i < program.handlers.size(); i++) {
    ir::Handler& handler = program.handlers[i];
    const bool counts = is_stub(handler) && !saves_for_next(program, i);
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
    const std::string message =
        fmt::format("{} of {} sites in 32-bit code cannot be patched safely, such as {}", skipped,
                    sites, example->what());
    if (skipped == sites) throw PlacedFailure(example->place(), message);
    warnings.push_back(places.diagnostic(example->place(), message));
    refusals(program);  // The handlers have new numbers.
  }
  for (const auto& [path, file] : files_) {
    if (!file->why_unguarded) continue;
    warnings.push_back(places.diagnostic(
        place,
        fmt::format("a process that asks for seccomp may be killed for a probe in {}, since {}",
                    path, *file->why_unguarded)));
  }
  add_own_handlers(program, place);
}

void Stubs::add_own_handlers(ir::Program& program, wire::Place place) {
  const auto is_return = [](const ir::Handler& handler) {
    return handler.site.is_stub() && handler.site.trigger == Trigger::UserReturn;
  };
  if (std::ranges::any_of(program.handlers, is_return)) {
    lost_handler_ = add_notice(program, "lost returns",
                               "missed %d returns: their functions are called from more places, or "
                               "by longer chains of tail calls, than there are thunks");
  }
  confined_handler_ =
      add_notice(program, "seccomp",
                 "probes went off in a process that asked for seccomp, whose filter "
                 "could have killed it for them (%d in all)");
  program.handlers.push_back({trigger_site(kernel_, facts_.cpu, place)});
  if (program.handlers.size() > 1U << wire::kSelectorProbeShift) {
    throw PlacedFailure(place, "a script that probes 32-bit code can have at most 65,536 sites");
  }
}

void Stubs::add_to(wire::Plan& plan) const {
  if (files_.empty()) return;
  std::vector<uint32_t> selectors(plan.handlers.size());
  for (uint32_t i = 0; i < selectors.size(); i++) selectors[i] = i;
  for (uint32_t probe = 0; probe < plan.capture.probes.size(); probe++) {
    for (const uint32_t i : plan.capture.probes[probe].handlers) {
      selectors[i] |= probe << wire::kSelectorProbeShift;
    }
  }
  const bool has_exclusives = !is_before(facts_, '6');
  wire::UserPlan stubs;
  std::map<std::string, uint32_t> guards;
  for (const auto& [path, file] : files_) {
    if (file->hooks.empty()) continue;
    guards[path] = static_cast<uint32_t>(stubs.images.size());
    stubs.images.push_back({path, file->build_id});
    make_image(file->read.code, file->hooks, {has_exclusives}, stubs.images.back());
  }
  for (const auto& [path, file] : files_) {
    // A library has an image for each program that is named with it, and last one for any other.
    std::set<std::string, std::greater<>> programs;
    std::set<uint32_t> pids;
    for (const wire::Handler& handler : plan.handlers) {
      if (!handler.site.is_stub() || handler.site.anchor != path) continue;
      const wire::UserSite site = user_site(handler.site);
      if (site.pid != 0) {
        pids.insert(site.pid);
      } else {
        programs.insert(site.program);
      }
    }
    // A process(PID) may be outside the target's family, so the last has its probes alone.
    std::vector<std::pair<std::string, bool>> kinds;
    kinds.reserve(programs.size() + 1);
    for (const std::string& program : programs) kinds.emplace_back(program, false);
    if (!pids.empty()) kinds.emplace_back("", true);
    for (const auto& kind : kinds) {
      wire::StubImage image{path, file->build_id, file->read.is_library};
      image.program = kind.first;
      image.is_only_for_pids = kind.second;
      if (image.is_only_for_pids) image.pids.assign(pids.begin(), pids.end());
      if (!file->guard.empty()) image.guard = guards.at(file->guard);
      std::set<std::pair<uint32_t, uint32_t>> semaphores;
      const auto select = [&](std::vector<uint32_t>& numbers) {
        std::vector<uint32_t> chosen;
        for (const uint32_t i : numbers) {
          const wire::UserSite site = user_site(plan.handlers[i].site);
          if (!site.program.empty() && site.program != image.program) continue;
          if (image.is_only_for_pids && site.pid == 0) continue;
          chosen.push_back(selectors[i]);
          if (site.semaphore_address != 0) {
            semaphores.emplace(site.semaphore_address, site.semaphore_offset);
          }
        }
        numbers = std::move(chosen);
      };
      std::vector<Patch> patches = file->patches;
      for (Patch& patch : patches) {
        for (Probe& probe : patch.probes) {
          select(probe.selectors);
          select(probe.return_selectors);
        }
      }
      make_image(file->read.code, patches,
                 {has_exclusives,
                  selectors[lost_handler_],
                  selectors[confined_handler_],
                  {semaphores.begin(), semaphores.end()}},
                 image);
      stubs.images.push_back(std::move(image));
    }
  }
  plan.stubs = wire::encode(stubs);
}

}  // namespace boardtap::compile
