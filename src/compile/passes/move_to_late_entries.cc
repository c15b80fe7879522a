// Moves kprobes on functions' entries to the instructions that the CPU's find_late_entry chooses.
// Calls must have been inlined. The handlers still see the registers as they were at the entry.
#include <algorithm>
#include <map>
#include <vector>

#include "arch/host/code.h"
#include "compile/ir/build.h"
#include "compile/passes/passes.h"

namespace boardtap::compile {
namespace {

// The code of each must be fetched from the board.
constexpr size_t kMaxFunctions = 64;

using Handlers = std::vector<ir::Handler*>;

bool needs_what_is_lost(const Node& node, const arch::LateEntry& entry) {
  if (node.is(Op::Frame, Intrinsic::StackFrame)) return true;
  return node.op == Op::Register &&
         (node.index >= entry.registers.size() || !entry.registers[node.index]);
}

void find_register(Node& node, const arch::LateEntry& entry) {
  if (node.op != Op::Register) return;
  const auto [index, addend] = entry.registers.at(node.index).value();
  node.index = index;
  if (addend != 0) node = ir::binary(Op::Add, node, ir::number(addend));
}

}  // namespace

void move_to_late_entries(ir::Program& program, const Target& target) {
  const auto find_late_entry = arch::code_traits(target.facts.cpu).find_late_entry;
  if (target.facts.cpu == arch::Cpu::Other || find_late_entry == nullptr || !target.function_code)
    return;
  std::map<int64_t, Handlers> at_offset;
  for (ir::Handler& handler : program.handlers) {
    const wire::Kprobe* kprobe = handler.site.kprobe();
    if (kprobe != nullptr && kprobe->anchor.is_text_start())
      at_offset[kprobe->offset].push_back(&handler);
  }
  // A return probe must be on the first instruction, and an entry probe there shares its traps.
  const auto can_move = [](const auto& place) {
    return std::ranges::all_of(place.second,
                               [](const auto* each) { return each->site.is_entry(); });
  };
  if (static_cast<size_t>(std::ranges::count_if(at_offset, can_move)) > kMaxFunctions) return;

  for (const auto& place : at_offset) {
    if (!can_move(place)) continue;
    const auto& [offset, handlers] = place;
    const std::optional<arch::LateEntry> entry = find_late_entry(target.function_code(offset));
    if (!entry) continue;
    // It must still fire before the probes on the function's statements.
    const auto next = at_offset.upper_bound(offset);
    if (next != at_offset.end() && next->first <= offset + entry->offset) continue;
    const auto is_lost = [&](const Node& node) { return needs_what_is_lost(node, *entry); };
    if (std::ranges::any_of(handlers,
                            [&](auto* each) { return any_of(each->code.body, is_lost); })) {
      continue;
    }
    for (ir::Handler* handler : handlers) {
      ir::rewrite(handler->code.body, [&](Node& node) { find_register(node, *entry); });
      handler->site.kprobe()->offset += entry->offset;
    }
  }
}

}  // namespace boardtap::compile
