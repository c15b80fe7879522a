#include "compile/passes/kprobe_needs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "symbols/kernel/probe_rules.h"

namespace boardtap::compile {
namespace {

using symbols::Symbol;
using wire::Trigger;

// Its name before Linux 5.16, which also gave return probes their caller's registers.
constexpr const char* kOlderTrampoline = "kretprobe_trampoline";

bool is_kernel_return(const wire::Site& site) { return site.trigger() == Trigger::KernelReturn; }

// The kernel takes a name for the first symbol that has it.
class Names {
 public:
  explicit Names(const symbols::SymbolTable& table) : table_(table) {
    for (const Symbol& symbol : table.all()) first_.emplace(symbol.name, &symbol);
  }

  // Empty if each of its names finds another.
  std::string_view of(int64_t offset) const {
    for (const Symbol& symbol : table_.at({offset})) {
      if (symbol.kind == Symbol::Kind::Function && first_.at(symbol.name) == &symbol) {
        return symbol.name;
      }
    }
    return {};
  }

 private:
  const symbols::SymbolTable& table_;
  std::unordered_map<std::string_view, const Symbol*> first_;
};

// An entry probe gets the same anchor as its return, by which the agent pairs the two.
void anchor_returns_by_name(wire::Plan& plan, symbols::Kernel& kernel) {
  const Names names(kernel.symbols());
  std::map<int64_t, std::string_view> name_at;
  for (const wire::Handler& handler : plan.handlers) {
    const wire::Kprobe* kprobe = handler.site.kprobe();
    if (is_kernel_return(handler.site) && kprobe->anchor.empty()) {
      name_at[kprobe->offset] = names.of(kprobe->offset);
    }
  }
  for (wire::Handler& handler : plan.handlers) {
    wire::Kprobe* kprobe = handler.site.kprobe();
    if (kprobe == nullptr || !kprobe->anchor.empty()) continue;
    const auto found = name_at.find(kprobe->offset);
    if (found == name_at.end() || found->second.empty()) continue;
    kprobe->anchor = found->second;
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
    in_modules |= kprobe->anchor.find(':') != std::string::npos;
  }
  const auto offset = has_kprobes ? kernel.probe_rules().unchecked_push(in_modules) : std::nullopt;
  return offset ? std::optional(offset->bytes) : std::nullopt;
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

void check_return_probes(const ir::Program& program, const wire::Features& features,
                         symbols::Kernel& kernel) {
  std::optional<Names> names;
  for (const ir::Handler& handler : program.handlers) {
    const wire::Site& site = handler.site;
    if (!is_kernel_return(site)) continue;
    for_each_reachable(handler.code.body, program, [&](const ir::Node& node) {
      if (!ir::is_intrinsic(node, wire::Intrinsic::StackFrame) ||
          kernel.symbols().find(kOlderTrampoline) == nullptr) {
        return;
      }
      throw PlacedFailure(handler.place, "a backtrace in a return probe needs Linux 5.16",
                          {"take it at the function's entry, as in @entry(backtrace())"});
    });
    if (features.return_offsets || !features.kprobe_events || site.optional) continue;
    if (!names) names.emplace(kernel.symbols());
    const wire::Kprobe& kprobe = *site.kprobe();
    if (kprobe.anchor.empty() ? !names->of(kprobe.offset).empty() : kprobe.offset == 0) continue;
    throw PlacedFailure(handler.place, "a probe on " + site.point + " needs Linux 4.12",
                        {"older kernels place a kretprobe by name, and another function has this "
                         "name; add ? to skip it"});
  }
}

void complete_kprobes(wire::Plan& plan, const wire::Features& features, symbols::Kernel& kernel) {
  if (std::ranges::any_of(plan.capture.probes, [](const wire::CaptureProbe& probe) {
        return std::ranges::any_of(probe.fetches, &wire::Fetch::reads_memory);
      })) {
    plan.capture.trial_site = trial_site(kernel);
  }
  plan.unchecked_push = unchecked_push(plan, kernel);
  if (std::ranges::none_of(plan.handlers, is_kernel_return, &wire::Handler::site)) return;
  for (const char* name : {kOlderTrampoline, "__kretprobe_trampoline"}) {
    if (const Symbol* found = kernel.symbols().find(name)) {
      plan.return_trampoline = found->offset.bytes;
    }
  }
  if (!features.return_offsets) anchor_returns_by_name(plan, kernel);
}

}  // namespace boardtap::compile
