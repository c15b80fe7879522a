#include "compile/capture/generate.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "compile/bytecode/generate.h"
#include "compile/capture/fetches.h"
#include "compile/capture/filter.h"
#include "compile/capture/value_analysis.h"
#include "compile/ir/build.h"
#include "compile/ir/effects.h"
#include "compile/ir/placed_failure.h"
#include "compile/stubs/registers.h"
#include "wire/plan/user_plan.h"

namespace boardtap::compile::capture {
namespace {

using wire::Trigger;
using SlotKind = wire::CaptureSlot::Kind;

constexpr uint32_t kMaxNameLength = 15;

// Gathers the handlers of one site into one probe.
class ProbeBuilder {
 public:
  ProbeBuilder(const arch::Architecture& cpu, const ir::Program& program, const wire::Site& site)
      : cpu_(cpu),
        program_(program),
        fetches_(cpu.word_size, program.limits.string_size, site.is_uprobe()) {
    probe_.filter.kind = wire::HitFilter::Kind::Any;
    if (site.is_stub()) add_selector(site, cpu.cpu);
  }

  // What it would fetch with `handler` added. None if that is more than an event can hold.
  std::optional<std::vector<wire::Fetch>> fetches_with(const ir::Handler& handler) const {
    Fetches trial = fetches_;
    try {
      analyze_values(handler.code, program_, trial);
    } catch (const PlacedFailure&) {
      return std::nullopt;
    }
    return trial.all();
  }
  size_t fetch_count() const { return fetches_.all().size(); }

  // Leaves `handler` as the VM is to run it.
  void add(uint32_t number, ir::Handler& handler) {
    ir::for_each(handler.code.body, [&](Node& node) {
      if (reads_probe(node) && node.place == wire::kNoPlace) node.place = handler.place;
    });
    note_context(handler);
    const HandlerValues found = analyze_values(handler.code, program_, fetches_);
    probe_.handlers.push_back(number);
    // The kernel would compare all of a name that the script sees only the start of.
    // A uprobe shows a failed read as a 0, which a filter would take for a value.
    const bool misleads = handler.site.is_uprobe() && !found.reads.empty();
    probe_.filter = program_.limits.string_size > kMaxNameLength && !misleads
                        ? either(std::move(probe_.filter), filter_of(handler.code.body, found))
                        : wire::HitFilter();
    rewrite(handler.code.body, handler.code, found);
  }

  wire::CaptureProbe finish() && {
    probe_.fetches = fetches_.all();
    return std::move(probe_);
  }

 private:
  // These are wire::kCallFetch and wire::kSelectorFetch, or wire::kUprobeSelectorFetch.
  void add_selector(const wire::Site& site, arch::Cpu cpu) {
    if (site.uses(wire::Mechanism::UprobeStub)) {
      fetches_.of_value(ir::register_word(site.user()->selector_register));
      return;
    }
    ir::Function reads;
    reads.body = ir::statements(register_at_trigger(cpu, wire::kStubCallRegister, 4),
                                register_at_trigger(cpu, wire::kStubSelectorRegister, 4));
    analyze_values(reads, program_, fetches_);
  }

  void note_context(const ir::Handler& handler) {
    for_each_reachable(handler.code.body, program_, [&](const Node& node) {
      const wire::Place place = handler.place_of(node);
      probe_.needs_pid |= node.is(Intrinsic::Pid);
      probe_.needs_name |= node.is(Intrinsic::Execname);
      if (node.is(Intrinsic::StackFrame)) {
        const bool is_blind =
            handler.site.trigger() == Trigger::KernelReturn && !cpu_.kernel.kretprobe_has_sp();
        if (is_blind || !handler.site.kprobe()) {
          refuse(place, "a backtrace cannot be taken in " + handler.site.point,
                 {"a probe on a function's entry or on a line can take one"});
        }
        probe_.needs_stack = true;
      }
      if (node.is(Intrinsic::Uid, Intrinsic::Gid)) {
        refuse(place, "uid() and gid() have no value in a kernel probe",
               {"ftrace does not record them, and they may have changed by the time that the "
                "agent could look"});
      }
      if (node.op == Op::CurrentTask) {
        refuse(place, "the current task's task_struct cannot be reached",
               {"pid(), tid() and execname() work, and so does a task that is the probe's "
                "argument"});
      }
    });
  }

  Node captured(const Node& source, wire::CaptureSlot slot, Node key) {
    probe_.slots.push_back(std::move(slot));
    const auto number = static_cast<uint32_t>(probe_.slots.size() - 1);
    return ir::with_place(source.place,
                          ir::indexed(Op::Captured, source.type, number, std::move(key)));
  }

  // In place, since the analysis knows nodes by their addresses.
  void rewrite(Node& node, ir::Function& code, const HandlerValues& found) {
    for (Node& arg : node.args) rewrite(arg, code, found);
    if (!reads_probe(node)) return;
    if (node.op == Op::Frame) {
      node = captured(node, {SlotKind::Frame}, ir::number(0));
    } else if (node.args.empty()) {
      node = captured(node, {SlotKind::Value, {fetches_.of_value(node)}}, ir::number(0));
    } else {
      node = read(node, code, found);
    }
  }

  // The VM still works out the address, which tells the agent which fetch is meant.
  Node read(Node& node, ir::Function& code, const HandlerValues& found) {
    wire::CaptureSlot slot{node.user ? SlotKind::UserRead : SlotKind::KernelRead};
    if (const auto fetches = found.reads.find(&node); fetches != found.reads.end()) {
      slot.fetches.assign(fetches->second.begin(), fetches->second.end());
    }
    if (node.op == Op::ReadNumber) return captured(node, std::move(slot), std::move(node.args[0]));

    const uint32_t address = ir::add_local(code, Type::Long);
    Node length = captured(node, {SlotKind::Length}, std::move(node.args[1]));
    return ir::make(Op::Sequence, Type::String, ir::set_local(address, std::move(node.args[0])),
                    std::move(length),
                    captured(node, std::move(slot), ir::local(address, Type::Long)));
  }

  const arch::Architecture& cpu_;
  const ir::Program& program_;
  Fetches fetches_;
  wire::CaptureProbe probe_;
};

void check_trigger(const ir::Handler& handler) {
  if (handler.site.trigger() == Trigger::Profile && handler.site.needs_user_stack) {
    refuse(handler.place, "a program's backtrace cannot be taken in " + handler.site.point,
           {"'boardtap profile -g' samples stacks on any kernel"});
  }
  if (handler.site.trigger() == Trigger::Profile) {
    ir::for_each(handler.code.body, [&](const Node& node) {
      if (!node.is(Op::ReadNumber, Op::ReadString)) return;
      refuse(handler.place_of(node), "a handler of " + handler.site.point + " cannot read memory",
             {"a sample has only pid(), tid(), execname(), cpu(), addr(), user_mode() and the "
              "time; read the value in another probe, and keep it in a global for this one"});
    });
  }
  if (handler.site.trigger() == Trigger::Tracepoint) {
    refuse(handler.place, "the arguments of " + handler.site.point + " cannot be reached", {});
  }
}

// A probe that the handlers of stubs share.
struct StubProbe {
  size_t number;
  std::vector<wire::Fetch> texts;  // All its fetches, if one is of text.
  std::string trigger;             // The file of its trigger, if that is a uprobe.
};

// Every event on the trigger is tried at every hit, so the handlers of stubs share as few as they
// can. Only those that read the same strings share one, as a long string loses the whole hit.
ProbeBuilder& probe_for_stub(const ir::Handler& handler, const ProbeBuilder& empty,
                             std::vector<ProbeBuilder>& probes, std::vector<StubProbe>& made) {
  constexpr size_t kMaxShared = 24;
  auto texts = empty.fetches_with(handler).value_or(std::vector<wire::Fetch>());
  const auto is_text = [](const wire::Fetch& each) {
    return each.kind > wire::Fetch::Kind::Number;
  };
  if (std::ranges::none_of(texts, is_text)) texts.clear();
  const std::string trigger = handler.site.is_uprobe() ? handler.site.user()->path : "";
  for (const StubProbe& other : made) {
    if (other.texts != texts || other.trigger != trigger) continue;
    ProbeBuilder& probe = probes[other.number];
    const auto both = probe.fetches_with(handler);
    if (both && both->size() <= std::max(kMaxShared, probe.fetch_count())) return probe;
  }
  if (probes.size() >= wire::kMaxSelectors >> wire::kSelectorProbeShift) {
    refuse(handler.place, "a stub cannot be used in a script with so many other sites", {});
  }
  made.push_back({probes.size(), std::move(texts), trigger});
  return probes.emplace_back(empty);
}

}  // namespace

Generated generate(ir::Program program, const Target& target) {
  const arch::Architecture& cpu = arch::traits(target.facts.cpu);
  const std::string reason = !target.why_capture.empty() ? target.why_capture
                             : target.engine             ? "--engine says so"
                                                         : "the kernel has no BPF";
  Generated generated{{.limits = program.limits, .globals = program.globals}};
  std::vector<ProbeBuilder> probes;
  std::map<std::string, size_t> probe_at;
  std::vector<StubProbe> of_stubs;
  std::vector<const ir::Function*> code;
  for (uint32_t i = 0; i < program.handlers.size(); i++) {
    ir::Handler& handler = program.handlers[i];
    generated.plan.handlers.push_back({handler.site, i});
    generated.placements.push_back({.probe = handler.place});
    code.push_back(&handler.code);
    if (!wire::in_kernel(handler.site.trigger())) continue;

    check_trigger(handler);
    generated.placements.back() = {Engine::Capture, reason, wire::kNoPlace, handler.place};
    if (handler.site.is_stub_trigger) continue;
    if (handler.site.is_stub()) {
      probe_for_stub(handler, {cpu, program, handler.site}, probes, of_stubs).add(i, handler);
      continue;
    }
    const auto [at, is_new] = probe_at.emplace(handler.site.probe_key(), probes.size());
    if (is_new) probes.emplace_back(cpu, program, handler.site);
    probes[at->second].add(i, handler);
  }
  generated.plan.anchors = program.anchors;
  generated.plan.bytecode = bytecode::generate(program, code);
  for (ProbeBuilder& probe : probes)
    generated.plan.capture.probes.push_back(std::move(probe).finish());
  return generated;
}

}  // namespace boardtap::compile::capture
