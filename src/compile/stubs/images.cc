// Makes the stubs of a plan, once its handlers have their numbers and their probes.
#include <algorithm>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "compile/stubs/stubs.h"
#include "wire/plan/user_plan.h"

namespace boardtap::compile {

using arch::stub::Patch;
using arch::stub::Probe;

void Stubs::add_to(wire::Plan& plan) const {
  const auto is_patched = [](const auto& each) { return !each.second.patches.empty(); };
  if (std::ranges::none_of(files_, is_patched)) return;
  std::vector<uint32_t> selectors(plan.handlers.size());
  for (uint32_t i = 0; i < selectors.size(); i++) selectors[i] = i;
  for (uint32_t probe = 0; probe < plan.capture.probes.size(); probe++) {
    for (const uint32_t i : plan.capture.probes[probe].handlers) {
      selectors[i] |= probe << wire::kSelectorProbeShift;
    }
  }
  wire::StubPlan stubs{.has_seccomp = has_seccomp_, .seccomp_sites = seccomp_sites_};
  std::map<std::string, uint32_t> guards;
  for (const auto& [path, file] : files_) {
    if (file.hooks.empty()) continue;
    guards[path] = static_cast<uint32_t>(stubs.images.size());
    stubs.images.push_back({path, file.build_id});
    file.read.code->make_image(file.hooks, {}, stubs.images.back());
  }
  for (const auto& [path, file] : files_) {
    // A library has an image for each program that is named with it, and last one for any other.
    std::set<std::string, std::greater<>> programs;
    std::set<uint32_t> pids;
    for (const wire::Handler& handler : std::span(plan.handlers).first(script_handlers_)) {
      if (!handler.site.is_stub() || handler.site.user()->path != path) continue;
      const wire::UserProbe& site = *handler.site.user();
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
      wire::StubImage image{path, file.build_id, file.read.is_library};
      image.program = kind.first;
      image.is_only_for_pids = kind.second;
      if (image.is_only_for_pids) image.pids.assign(pids.begin(), pids.end());
      if (!file.guard.empty()) image.guard = guards.at(file.guard);
      image.why_unguarded = file.why_unguarded.value_or("");
      std::set<std::pair<uint32_t, uint32_t>> semaphores;
      const auto select = [&](std::vector<uint32_t>& numbers) {
        std::vector<uint32_t> chosen;
        for (const uint32_t i : numbers) {
          const wire::UserProbe& site = *plan.handlers[i].site.user();
          if (!site.program.empty() && site.program != image.program) continue;
          if (image.is_only_for_pids && site.pid == 0) continue;
          chosen.push_back(selectors[i]);
          if (site.semaphore_address != 0) {
            semaphores.emplace(site.semaphore_address, site.semaphore_offset);
          }
        }
        numbers = std::move(chosen);
      };
      std::vector<Patch> patches = file.patches;
      for (Patch& patch : patches) {
        for (Probe& probe : patch.probes) {
          select(probe.selectors);
          select(probe.return_selectors);
        }
      }
      file.read.code->make_image(patches,
                                 {selectors[file.lost_handler],
                                  selectors[confined_handler_],
                                  {semaphores.begin(), semaphores.end()},
                                  file.trigger},
                                 image);
      stubs.images.push_back(std::move(image));
    }
  }
  plan.stubs = std::move(stubs);
}

}  // namespace boardtap::compile
