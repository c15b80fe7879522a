#include "compile/lower/system_call.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <span>

#include "compile/ir/build.h"
#include "compile/ir/inline_calls.h"
#include "compile/ir/simplify.h"
#include "compile/lower/call_route.h"
#include "compile/lower/nodes.h"
#include "wire/plan/user_plan.h"

namespace boardtap::compile::lowering {
namespace {

using arch::SystemCall;

// A test of more runs than this is not worth making twice, and a lookup is shorter.
constexpr size_t kFewRuns = 17;

// A function of a key: from each of these keys on, it has that value.
using Runs = std::vector<std::pair<int64_t, int64_t>>;

Runs runs_of(const std::map<int64_t, int64_t>& values, int64_t elsewhere) {
  Runs runs{{std::numeric_limits<int64_t>::min(), elsewhere}};
  const auto from = [&](int64_t key, int64_t value) {
    if (runs.back().first == key) runs.pop_back();
    if (runs.back().second != value) runs.emplace_back(key, value);
  };
  for (const auto& [key, value] : values) {
    from(key, value);
    from(key + 1, elsewhere);
  }
  return runs;
}

Node search(std::span<const Runs::value_type> runs, const Node& key) {
  if (runs.size() == 1) return ir::number(runs[0].second);
  if (runs.size() == 3 && runs[0].second == runs[2].second && runs[1].first + 1 == runs[2].first) {
    return ir::choice(ir::binary(Op::Equal, key, ir::number(runs[1].first)),
                      ir::number(runs[1].second), ir::number(runs[0].second));
  }
  // An odd half ends as it starts, which lets a single key be one comparison.
  const size_t half = runs.size() / 2 | (runs.size() > 3 ? 1 : 0);
  return ir::choice(ir::binary(Op::Less, key, ir::number(runs[half].first)),
                    search(runs.first(half), key), search(runs.subspan(half), key));
}

Node is_among(const std::map<int64_t, int64_t>& members, bool elsewhere, const Node& key) {
  const Runs runs = runs_of(members, elsewhere ? 1 : 0);
  // In this form, ftrace can filter by it.
  if (elsewhere || members.size() > kFewRuns / 2) return search(runs, key);
  Node test = ir::number(0);
  for (const auto& member : members) {
    Node is_it = ir::binary(Op::Equal, key, ir::number(member.first));
    test = test.op == Op::Number ? std::move(is_it)
                                 : ir::choice(std::move(is_it), ir::number(1), std::move(test));
  }
  return test;
}

Node key_register() { return ir::register_word(probes::kCallKey); }

bool has_register(const Node& body, uint32_t index) {
  return ir::any_of(
      body, [&](const Node& node) { return node.op == Op::Register && node.index == index; });
}

class Finisher {
 public:
  Finisher(Unit& unit, const CallHandler& call)
      : unit_(unit),
        program_(unit.program()),
        index_(call.handler),
        set_(*call.set),
        cpu_(unit.kernel().identity().cpu),
        is_return_(call.key != ir::kNone),
        key_(is_return_ ? ir::local(call.key, Type::Long) : key_register()) {}

  // Leaves of the handler what its calls can reach, so that it shows what it needs of the kernel.
  void specialize() {
    ir::Function code = std::move(handler().code);
    inline_calls(code, program_, std::vector<bool>(program_.functions.size(), true));
    ir::for_each(code.body, [&](Node& node) { fill_in_site(node); });
    ir::Function trial = code;
    simplify(trial, handler().site, program_);
    fill_in_call(code.body, code,
                 has_register(trial.body, probes::kCallReads) ? own_reads() : ir::number(0));
    simplify(code, handler().site, program_);
    handler().code = std::move(code);
  }

  bool reads_memory() {
    return ir::any_of(handler().code.body, [&](const Node& node) {
      return node.is(Op::ReadNumber, Op::ReadString) ||
             (is_return_ && node.op == Op::Register && node.index != 0);
    });
  }

  void attach(const CallRoute& route) {
    ir::Function& code = handler().code;
    const Node number = ir::local(ir::add_local(code, Type::Long), Type::Long);
    if (!is_return_) key_ = ir::local(ir::add_local(code, Type::Long), Type::Long);
    read_through(code.body, route);
    code.body = is_return_ ? guarded_return(std::move(code.body), route, number)
                           : guarded_entry(std::move(code.body), route, number);
    route.place(handler().site, is_return_);
    if (set_.with_unknown || (is_return_ && loses_number())) return;
    for (const SystemCall* call : set_.calls)
      handler().call_numbers.push_back(static_cast<int32_t>(call->key % wire::kCompatCall));
  }

 private:
  ir::Handler& handler() { return program_.handlers[index_]; }

  Node call_named(const std::string& before, const std::string& after) {
    Node name = combine(Operator::Concat, unit_.string(before),
                        ir::intrinsic(Intrinsic::CallName, key_register()));
    return combine(Operator::Concat, std::move(name), unit_.string(after));
  }

  void fill_in_site(Node& node) {
    if (node.op == Op::Frame) node = ir::number(0);  // A thread is in one call at a time.
    if (node.op != Op::Intrinsic) return;
    const wire::Site& site = handler().site;
    const bool is_many = site.function.empty();
    const bool is_named = set_.family != "syscall_any";
    const bool has_own_name = site.name.starts_with(set_.family + ".");
    const auto point = [&] {
      return is_many ? call_named(set_.family + ".", set_.is_return ? ".return" : "")
                     : unit_.string(site.point);
    };
    const Intrinsic id = ir::intrinsic_of(node);
    if (id == Intrinsic::AtCall) node = ir::number(1);
    if (id == Intrinsic::ProbeFunction && is_many) node = call_named("sys_", "");
    if (id == Intrinsic::ProbeName && has_own_name) node = point();
    if (id == Intrinsic::ProbePoint && is_named) node = point();
  }

  Node own_reads() {
    std::map<int64_t, int64_t> values;
    for (const SystemCall* call : set_.calls)
      values[call->key] = probes::reads_of(*call, is_return_);
    const int64_t first = values.empty() ? 0 : values.begin()->second;
    if (!set_.with_unknown &&
        std::ranges::all_of(values, [&](const auto& each) { return each.second == first; })) {
      return ir::number(first);
    }
    const Runs runs = runs_of(values, 0);
    if (runs.size() <= kFewRuns) return search(runs, key_);

    std::erase_if(values, [](const auto& each) { return each.second == 0; });
    const auto table = static_cast<uint32_t>(program_.globals.size());
    program_.globals.push_back({.name = fmt::format("@calls{}", table),
                                .type = Type::Long,
                                .keys = {Type::Long},
                                .capacity = static_cast<uint32_t>(values.size()),
                                .origin = wire::Global::Origin::Compiler});
    ir::Handler filling{
        {wire::Lifetime{.sequence = std::numeric_limits<int64_t>::min()}}, {}, handler().place};
    filling.site.point = filling.site.name = "begin";
    for (const auto& [key, value] : values) {
      filling.code.body.args.push_back(
          ir::indexed(Op::Store, Type::Void, table, ir::number(key), ir::number(value)));
    }
    program_.handlers.push_back(std::move(filling));
    return ir::indexed(Op::Load, Type::Long, table, key_);
  }

  void fill_in_call(Node& node, ir::Function& code, const Node& reads) const {
    for (Node& arg : node.args) fill_in_call(arg, code, reads);
    if (node.op != Op::Register) return;
    if (node.index == probes::kCallKey) {
      node = key_;
    } else if (node.index == probes::kCallReads) {
      node = reads;
    } else if (node.index == 0 && is_return_) {
      node = as_result(std::move(node), code);
    }
  }

  void read_through(Node& node, const CallRoute& route) {
    for (Node& arg : node.args) read_through(arg, route);
    if (node.op == Op::ReadString) route.bound(node, program_.limits.string_size);
    if (node.op != Op::Register) return;
    if (node.index == probes::kCallKey) {
      node = key_;
    } else if (node.index == 0 && is_return_) {
      node = route.result();
    } else if (node.index < wire::kCallWords || node.index == probes::kFirstArgument) {
      node = route.word(node.index % probes::kFirstArgument, is_return_);
    } else {
      throw lang::ScriptError(unit_.places().diagnostic(
          handler().place_of(node),
          "a system call probe has no registers except the call's arguments and result",
          {"read those with int_arg(), pointer_arg() and so on"}));
    }
  }

  bool loses_number() const {
    return std::ranges::any_of(set_.calls, &SystemCall::replaces_registers);
  }
  bool has_compat() const { return arch::traits(cpu_).compat != arch::Cpu::Other; }

  // Only the last 4095 values of 32 bits are errors. Other large ones are addresses and sizes.
  Node as_result(Node read, ir::Function& code) const {
    const Node word = ir::local(ir::add_local(code, Type::Long), Type::Long);
    const Node low = ir::binary(Op::BitAnd, word, ir::number(UINT32_MAX));
    Node narrow = ir::choice(ir::binary(Op::Greater, low, ir::number(0xfffff000)),
                             ir::binary(Op::Subtract, low, ir::number(int64_t{1} << 32)), low);
    if (has_compat()) {
      narrow = ir::choice(ir::binary(Op::GreaterEqual, key_, ir::number(wire::kCompatCall)),
                          std::move(narrow), word);
    }
    return ir::make(Op::Sequence, Type::Long, ir::set_local(word.index, std::move(read)),
                    std::move(narrow));
  }

  // Whether the number may be that of one of the calls, in some ABI. None if that is a long test.
  std::optional<Node> first_test(const Node& number) const {
    std::map<int64_t, int64_t> numbers;
    for (const SystemCall* call : set_.calls) numbers[call->key % wire::kCompatCall] = 1;
    if (set_.with_unknown || runs_of(numbers, 0).size() > kFewRuns) return std::nullopt;
    return is_among(numbers, false, number);
  }

  Node guarded_entry(Node body, const CallRoute& route, const Node& number) const {
    std::map<int64_t, int64_t> members;
    if (set_.with_unknown) {
      for (const SystemCall& call : arch::system_calls(cpu_)) members[call.key] = 0;
      members[wire::kStubCall + (has_compat() ? wire::kCompatCall : 0)] = 0;
    }
    for (const SystemCall* call : set_.calls) members[call->key] = 1;
    body = ir::when(is_among(members, set_.with_unknown, key_), std::move(body));
    if (!has_compat()) {
      return ir::statements(ir::set_local(key_.index, route.number(false)), std::move(body));
    }
    Node in_range = ir::binary(
        Op::Equal, ir::binary(Op::BitAnd, number, ir::number(-wire::kCompatCall)), ir::number(0));
    Node key = ir::choice(route.is_compat(),
                          ir::binary(Op::Add, number, ir::number(wire::kCompatCall)), number);
    body = ir::statements(
        ir::set_local(key_.index, ir::choice(std::move(in_range), std::move(key), ir::number(-1))),
        std::move(body));
    if (auto test = first_test(number)) body = ir::when(std::move(*test), std::move(body));
    return ir::statements(ir::set_local(number.index, route.number(false)), std::move(body));
  }

  // The body acts only if the entry was seen. This spares other calls the lookup.
  Node guarded_return(Node body, const CallRoute& route, const Node& number) const {
    auto test = first_test(number);
    if (!test || loses_number()) return body;
    return ir::statements(ir::set_local(number.index, route.number(true)),
                          ir::when(std::move(*test), std::move(body)));
  }

  Unit& unit_;
  ir::Program& program_;
  size_t index_;
  const probes::CallSet& set_;
  arch::Cpu cpu_;
  bool is_return_;
  Node key_;
};

}  // namespace

uint32_t save_call_key(EntryValues& entry, BodyLowering& code, const lang::Location& point) {
  const Expr key = register_expression(probes::kCallKey, point);
  uint32_t local = ir::kNone;
  const Node saved = entry.use(key, point, wire::kNoPlace, code).node;
  ir::for_each(saved, [&](const Node& node) {
    if (node.op == Op::Local) local = node.index;
  });
  return local;
}

// All take one route, since the order between two would not be the script's.
void finish_system_calls(Unit& unit, const std::vector<CallHandler>& handlers) {
  if (handlers.empty()) return;
  std::vector<Finisher> finishers;
  CallNeeds needs;
  for (const CallHandler& handler : handlers) {
    Finisher& finisher = finishers.emplace_back(unit, handler);
    finisher.specialize();
    needs.memory |= finisher.reads_memory();
    needs.stack |= handler.unwinds;
  }
  try {
    const CallRoute route(unit.kernel(), handlers[0].set->features, needs);
    for (Finisher& finisher : finishers) finisher.attach(route);
  } catch (const lang::ScriptError&) {
    throw;
  } catch (const Failure& failure) {
    const wire::Place place = unit.program().handlers[handlers[0].handler].place;
    throw lang::ScriptError(unit.places().diagnostic(place, failure.what(), failure.notes()));
  }
}

}  // namespace boardtap::compile::lowering
