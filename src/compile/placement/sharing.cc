#include "compile/placement/sharing.h"

#include <algorithm>
#include <cstdint>
#include <set>

#include "compile/bpf/layout.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"

namespace boardtap::compile {
namespace {

using wire::Sharing;

// The shares of the board's memory that the maps of one array, and of all, may take.
constexpr uint64_t kShareOfOne = 16;
constexpr uint64_t kShareOfAll = 8;

struct Uses {
  std::set<Op> by_probes;
  uint64_t thread_keys = ~uint64_t{0};  // The positions at which every kernel probe has tid().
  std::set<const ir::Handler*> probes;
  bool timer_reads = false;
  bool timer_writes = false;
};

bool has_wildcard(const Node& node) {
  return std::ranges::count(node.args, Op::Any, &Node::op) > 0;
}

uint64_t thread_keys(const Node& node, const wire::Global& global) {
  uint64_t positions = 0;
  for (size_t i = 0; i < global.keys.size() && i < 64; i++) {
    if (node.args[i].is(Intrinsic::Tid)) positions |= uint64_t{1} << i;
  }
  return has_wildcard(node) ? 0 : positions;
}

std::vector<Uses> find_uses(const ir::Program& program) {
  std::vector<Uses> uses(program.globals.size());
  for (const ir::Handler& handler : program.handlers) {
    for_each_reachable(handler.code.body, program, [&](const Node& node) {
      const auto global = global_of(node, program);
      if (!global) return;
      Uses& use = uses[*global];
      if (wire::in_kernel(handler.site.trigger())) {
        use.by_probes.insert(node.op);
        use.probes.insert(&handler);
        use.thread_keys &= thread_keys(node, program.globals[*global]);
      } else if (wire::runs_between_hits(handler.site.trigger())) {
        (writes_global(node) ? use.timer_writes : use.timer_reads) = true;
      }
    });
    // What the kernel half of a handler cannot see, it cannot keep up to date.
    ir::for_each(handler.code.body, [&](const Node& call) {
      if (call.op != Op::Call || !wire::in_kernel(handler.site.trigger())) return;
      for_each_reachable(program.functions[call.index].body, program, [&](const Node& node) {
        if (const auto global = global_of(node, program)) uses[*global].thread_keys = 0;
      });
    });
  }
  return uses;
}

bool only(const std::set<Op>& used, const std::set<Op>& allowed) {
  return std::includes(allowed.begin(), allowed.end(), used.begin(), used.end());
}

// An interrupt has the id of the thread that it lands on. Only the program of a raw tracepoint or
// a uprobe can be interrupted by another, or interrupt one.
bool may_interrupt_each_other(const std::set<const ir::Handler*>& probes) {
  bool raw = false;
  bool interrupts = false;
  for (const ir::Handler* probe : probes) {
    raw |= probe->site.trigger() == wire::Trigger::Tracepoint || probe->site.is_uprobe();
    interrupts |= !probe->site.never_in_interrupt();
  }
  return raw && interrupts;
}

Share choose(const wire::Global& global, const Uses& use) {
  if (use.by_probes.empty()) return {};
  const bool written = !only(use.by_probes, {Op::Load, Op::Has, Op::Foreach, Op::Extract,
                                             Op::Bucket, Op::PrintHistogram, Op::FormatHistogram});
  if (!written && use.timer_writes) return {Sharing::None, "a timer changes"};
  if (!written && global.type == wire::Type::Stat) return {Sharing::None, "holds statistics"};
  if (!written) return {Sharing::Startup};
  if (global.wraps) return {Sharing::None, "wraps"};
  if (global.variance) return {Sharing::None, "has its variance taken"};
  if (only(use.by_probes, {Op::Increase})) return {Sharing::Sum};
  if (only(use.by_probes, {Op::Sample})) return {Sharing::Stat};
  if (only(use.by_probes, {Op::Store})) return {Sharing::Latest};
  const bool is_apart = use.thread_keys != 0 || global.is_unlocked;
  if (is_apart && global.type != wire::Type::Stat &&
      only(use.by_probes, {Op::Load, Op::Has, Op::Store, Op::Increase, Op::Delete})) {
    if (use.timer_reads || use.timer_writes) return {Sharing::None, "a timer uses as well"};
    if (may_interrupt_each_other(use.probes)) {
      return {Sharing::None, "a probe in an interrupt could change at any moment"};
    }
    return {Sharing::Thread};
  }
  return {Sharing::None, "handlers on several CPUs could change and use at once"};
}

bool is_kernel_intrinsic(const Node& node) {
  return ir::has_purity(node, wire::Purity::Startup) ||
         ir::has_purity(node, wire::Purity::Context) ||
         node.is(Intrinsic::Exit, Intrinsic::Error, Intrinsic::Warn, Intrinsic::Strlen);
}

}  // namespace

std::vector<Share> share_globals(const ir::Program& program, const wire::Facts& facts) {
  const std::vector<Uses> uses = find_uses(program);
  std::vector<Share> shares;
  uint64_t scalar_bytes = 0;
  uint64_t array_bytes = 0;
  const uint64_t memory = facts.memory != 0 ? facts.memory : UINT64_MAX;
  for (size_t i = 0; i < uses.size(); i++) {
    const wire::Global& global = program.globals[i];
    Share share = choose(global, uses[i]);
    // A probe inside the kernel's allocator would enter that again, to make an entry.
    const bool allocates = facts.features.bpf && !facts.features.event_programs;
    if (allocates && !global.keys.empty() && share.sharing > Sharing::Startup) {
      share = {Sharing::None, "is an array, and BPF can change one safely only from Linux 4.9"};
    }
    if (share.sharing != Sharing::None) {
      const uint64_t bytes = bpf::max_bytes(global, share.sharing, program.limits, facts.cpus);
      const bool fits = global.keys.empty() ? scalar_bytes + bytes <= bpf::kMaxValueSize
                                            : bytes <= memory / kShareOfOne &&
                                                  array_bytes + bytes <= memory / kShareOfAll;
      if (!fits || bpf::cell_size(global, share.sharing, program.limits) > bpf::kMaxCellSize) {
        share = {Sharing::None, "would take too much of the kernel's memory"};
      } else {
        (global.keys.empty() ? scalar_bytes : array_bytes) += bytes;
      }
    }
    shares.push_back(std::move(share));
  }
  return shares;
}

std::optional<std::string> kernel_obstacle(const Node& node, const ir::Program& program,
                                           const std::vector<Share>& shares,
                                           const wire::Features& features) {
  if (const auto global = global_of(node, program)) {
    const std::string name = "'" + program.globals[*global].name + "'";
    if (node.op == Op::Foreach) return "it walks " + name;
    if (shares[*global].sharing == Sharing::None) {
      return "it uses " + name + ", which " + shares[*global].why_not;
    }
    if (has_wildcard(node)) return "it takes a slice of " + name;
    return std::nullopt;
  }
  if (node.is(Op::Less, Op::LessEqual, Op::Greater, Op::GreaterEqual) &&
      node.args[0].type == Type::String) {
    return "it compares strings with < or >";
  }
  if (node.op == Op::Concat && bpf::is_stack_only(features)) {
    return "it joins strings, which BPF can do only from Linux 4.18";
  }
  if (node.op == Op::Match) return "it matches a regular expression";
  if (node.op == Op::Format) return "it formats a string";
  if (node.op == Op::Loop) return "it loops";
  if (node.op == Op::Call) {
    return "it calls '" + program.functions[node.index].name + "', which cannot be inlined";
  }
  if (node.op == Op::Try && node.index != ir::kNone) return "it uses the message of an error";
  if (node.op != Op::Intrinsic || is_kernel_intrinsic(node)) return std::nullopt;
  return "it calls a library function that only the agent has";
}

}  // namespace boardtap::compile
