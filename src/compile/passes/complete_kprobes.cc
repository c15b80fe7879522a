// Gives the plan the addresses that its kprobes need beyond their own sites: the kretprobe
// trampoline, the site of the capture engine's self-test, and a push instruction to check.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/failure.h"
#include "compile/passes/kretprobe_names.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {
namespace {

using symbols::Symbol;
using wire::Trigger;

bool is_kernel_return(const wire::Site& site) { return site.trigger() == Trigger::KernelReturn; }

// An entry probe gets the same anchor as its return, by which the agent pairs the two.
void anchor_returns_by_name(wire::Plan& plan, symbols::Kernel& kernel) {
  const KretprobeNames names(kernel.symbols());
  std::map<int64_t, std::string_view> name_at;
  for (const wire::Handler& handler : plan.handlers) {
    const wire::Kprobe* kprobe = handler.site.kprobe();
    if (is_kernel_return(handler.site) && kprobe->anchor.is_text_start()) {
      name_at[kprobe->offset] = names.of(kprobe->offset);
    }
  }
  for (wire::Handler& handler : plan.handlers) {
    wire::Kprobe* kprobe = handler.site.kprobe();
    if (kprobe == nullptr || !kprobe->anchor.is_text_start()) continue;
    const auto found = name_at.find(kprobe->offset);
    if (found == name_at.end() || found->second.empty()) continue;
    kprobe->anchor.name = found->second;
    kprobe->offset = 0;
  }
}

std::optional<int64_t> unchecked_push(const wire::Plan& plan, symbols::Kernel& kernel) {
  bool has_kprobes = plan.capture.trial_site != 0;
  bool in_modules = false;
  for (const wire::Handler& handler : plan.handlers) {
    const wire::Kprobe* kprobe = handler.site.kprobe();
    if (kprobe == nullptr) continue;
    has_kprobes = true;
    in_modules |= !kprobe->anchor.module.empty();
  }
  const auto offset = has_kprobes ? kernel.probe_rules().unchecked_push(in_modules) : std::nullopt;
  return offset ? std::optional(offset->bytes) : std::nullopt;
}

// None in a module.
std::optional<symbols::TextOffset> place_in_kernel(const wire::Kprobe& kprobe,
                                                   symbols::Kernel& kernel) {
  if (kprobe.anchor.is_text_start()) return symbols::TextOffset{kprobe.offset};
  const Symbol* anchor =
      kprobe.anchor.module.empty() ? kernel.symbols().find(kprobe.anchor.name) : nullptr;
  if (anchor == nullptr) return std::nullopt;
  return symbols::TextOffset{anchor->offset.bytes + kprobe.offset};
}

int64_t trial_site(symbols::Kernel& kernel) {
  std::optional<std::string> why = "this kernel lacks";
  if (const Symbol* function = kernel.symbols().find(wire::kTrialFunction)) {
    // After a 16-bit push that cannot be probed, the argument is still in its register.
    for (const int64_t offset : {function->offset.bytes, function->offset.bytes + 2}) {
      why = kernel.probe_rules().why_unprobeable({offset});
      if (!why) return offset;
      if (!function->is_thumb) break;
    }
  }
  throw Failure(fmt::format("to read memory without BPF, boardtap must try a probe in {}, which {}",
                            wire::kTrialFunction, *why));
}

}  // namespace

void complete_kprobes(wire::Plan& plan, const PassContext& context) {
  symbols::Kernel& kernel = context.kernel;
  if (std::ranges::any_of(plan.capture.probes, [](const wire::CaptureProbe& probe) {
        return std::ranges::any_of(probe.fetches, &wire::Fetch::reads_memory);
      })) {
    plan.capture.trial_site = trial_site(kernel);
  }
  plan.unchecked_push = unchecked_push(plan, kernel);
  for (wire::Handler& handler : plan.handlers) {
    wire::Kprobe* kprobe = handler.site.kprobe();
    if (kprobe == nullptr) continue;
    kprobe->may_be_on_lone_push =
        kernel.probe_rules().may_be_lone_push(place_in_kernel(*kprobe, kernel));
  }
  if (std::ranges::none_of(plan.handlers, is_kernel_return, &wire::Handler::site)) return;
  for (const char* name : {kOlderTrampoline, "__kretprobe_trampoline"}) {
    if (const Symbol* found = kernel.symbols().find(name)) {
      plan.return_trampoline = found->offset.bytes;
    }
  }
  if (!context.target.facts.features.return_offsets) anchor_returns_by_name(plan, kernel);
}

}  // namespace boardtap::compile
