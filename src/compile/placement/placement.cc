#include "compile/placement/placement.h"

#include <cstdint>
#include <string>
#include <utility>

#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"

namespace boardtap::compile {
namespace {

using wire::Sharing;
using wire::Trigger;

// Keeps a program well inside the reach of BPF's 16-bit jumps.
constexpr size_t kMaxKernelNodes = 3000;

struct Summary {
  bool exits = false;
  bool prints = false;
  std::set<uint32_t> written;
  std::set<uint32_t> used;  // Other than by delete.
};

Summary summarize(const ir::Handler& handler, const ir::Program& program) {
  Summary summary{reaches(handler.code.body, program, Intrinsic::Exit, Intrinsic::Abort),
                  prints(handler.code.body, program)};
  for_each_reachable(handler.code.body, program, [&](const Node& node) {
    const auto global = global_of(node, program);
    if (global && node.op != Op::Delete) summary.used.insert(*global);
    if (writes_global(node)) summary.written.insert(node.index);
  });
  return summary;
}

// Every decision moves something from the kernel to the VM, so repeating them comes to an end.
class Placer {
 public:
  Placer(const ir::Program& program, const Target& target) : program_(program), target_(target) {
    placed_.shares = share_globals(program, target.facts);
    placed_.halves.resize(program.handlers.size());
    for (const ir::Handler& handler : program.handlers) {
      summaries_.push_back(summarize(handler, program));
      const bool probe = wire::in_kernel(handler.site.trigger());
      placed_.placements.push_back({probe ? Engine::Kernel : Engine::Agent});
      if (probe && target.engine == Engine::Split) {
        placed_.placements.back() = {Engine::Split, "--engine says so", handler.place};
      }
    }
  }

  Placed run(const std::set<uint32_t>& too_large) {
    for (const uint32_t handler : too_large) send_to_vm(handler, "it is too large for BPF");
    check_errors();
    do {
      changed_ = false;
      for (size_t i = 0; i < summaries_.size(); i++) {
        if (engine(i) == Engine::Kernel) check_operations(i);
      }
      check_exits();
      if (changed_) continue;
      for (size_t i = 0; i < summaries_.size() && !changed_; i++) {
        if (engine(i) == Engine::Split) split_handler(i);
      }
    } while (changed_);
    return std::move(placed_);
  }

 private:
  Engine engine(size_t handler) const { return placed_.placements[handler].engine; }
  Sharing sharing(uint32_t global) const { return placed_.shares[global].sharing; }

  void send_to_vm(size_t handler, std::string reason, wire::Place place = wire::kNoPlace) {
    if (engine(handler) != Engine::Kernel) return;
    if (place == wire::kNoPlace) place = program_.handlers[handler].place;
    if (target_.engine == Engine::Kernel) {
      throw PlacedFailure(place, "this handler cannot run wholly in the kernel: " + reason,
                          {"leave out --engine, and it is split between the kernel and the agent"});
    }
    placed_.placements[handler] = {Engine::Split, std::move(reason), place};
    changed_ = true;
  }

  void demote(uint32_t global, std::string why) {
    placed_.shares[global] = {Sharing::None, std::move(why)};
    changed_ = true;
  }

  void check_operations(size_t handler) {
    size_t nodes = 0;
    size_t actions = 0;
    ir::for_each(program_.handlers[handler].code.body, [&](const Node& node) {
      nodes++;
      if (node.op == Op::Step) actions++;
      if (auto obstacle = kernel_obstacle(node, program_, placed_.shares, target_.facts.features)) {
        send_to_vm(handler, std::move(*obstacle), node.place);
      }
      // An accumulator is found to be full only when it is folded.
      if (node.op == Op::Try && ir::any_of(node.args[0], [&](const Node& inner) {
            return writes_global(inner) && may_fail(inner) && accumulates(sharing(inner.index));
          })) {
        send_to_vm(handler, "it would catch the overflow of an array", node.place);
      }
    });
    if (actions > program_.limits.actions) send_to_vm(handler, "it may exceed MAXACTION");
    if (nodes > kMaxKernelNodes) send_to_vm(handler, "it is too long");
  }

  // The agent learns of some errors late: those of split handlers, and that an accumulator is full.
  // By then the kernel has gone on changing its globals.
  void check_errors() {
    for (size_t i = 0; i < summaries_.size(); i++) {
      if (program_.handlers[i].site.trigger() != Trigger::Error) continue;
      for (const uint32_t global : summaries_[i].used) {
        if (sharing(global) == Sharing::None || sharing(global) == Sharing::Startup) continue;
        demote(global, "an error probe must see as it was at the error");
      }
    }
    if (!program_.limits.survives_errors() || target_.engine == Engine::Kernel) return;
    for (uint32_t global = 0; global < program_.globals.size(); global++) {
      if (!accumulates(sharing(global)) || program_.globals[global].keys.empty()) continue;
      demote(global, "may fill up in a run that goes on after errors");
    }
  }

  // Nothing that happens after exit() may show. Records can be cut off at that moment, but what
  // the kernel has added to a map cannot be taken back.
  void check_exits() {
    bool kernel_exits = false;
    bool split_exits = false;
    bool timer_exits = false;
    std::set<uint32_t> used_at_end;
    for (size_t i = 0; i < summaries_.size(); i++) {
      const Summary& summary = summaries_[i];
      const Trigger trigger = program_.handlers[i].site.trigger();
      kernel_exits |= summary.exits && engine(i) == Engine::Kernel;
      split_exits |= summary.exits && engine(i) == Engine::Split;
      timer_exits |= summary.exits && wire::runs_between_hits(trigger);
      if (trigger == Trigger::End) used_at_end.insert(summary.used.begin(), summary.used.end());
    }
    for (const uint32_t global : used_at_end) {
      if (sharing(global) == Sharing::Thread && (kernel_exits || split_exits || timer_exits)) {
        demote(global, "an end probe must see as it was at exit()");
      }
    }
    for (size_t i = 0; i < summaries_.size(); i++) {
      const Summary& summary = summaries_[i];
      if (!split_exits && !(kernel_exits && (summary.prints || summary.exits))) continue;
      for (const uint32_t global : summary.written) {
        if (!accumulates(sharing(global))) continue;
        send_to_vm(i, "its changes to '" + program_.globals[global].name +
                          "' must stop exactly at exit()");
      }
    }
  }

  void split_handler(size_t handler) {
    for (const uint32_t global : summaries_[handler].written) {
      if (sharing(global) == Sharing::Latest) demote(global, "a split handler assigns");
    }
    if (changed_) return;
    Halves halves =
        split(program_.handlers[handler].code, program_, placed_.shares, target_.facts.features);
    for (const uint32_t global : halves.demoted) demote(global, "a split handler changes");
    placed_.halves[handler] = std::move(halves);
  }

  const ir::Program& program_;
  const Target& target_;
  std::vector<Summary> summaries_;
  Placed placed_;
  bool changed_ = false;
};

}  // namespace

Placed place(const ir::Program& program, const Target& target,
             const std::set<uint32_t>& too_large) {
  return Placer(program, target).run(too_large);
}

}  // namespace boardtap::compile
