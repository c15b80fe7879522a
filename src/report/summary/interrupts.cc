// Counts and times of interrupt handlers: of devices, between CPUs, and softirqs.
#include <algorithm>
#include <map>
#include <tuple>

#include "report/summary/table.h"

namespace boardtap::report {
namespace {

constexpr size_t kDeepestNesting = 16;

struct Kind {
  std::string_view name;
  std::string_view entry;
  std::string_view exit;
  std::string_view number;  // These two are fields, if it has them.
  std::string_view label;
};
constexpr Kind kKinds[] = {
    {"irq", "irq:irq_handler_entry", "irq:irq_handler_exit", "irq", "name"},
    {"softirq", "irq:softirq_entry", "irq:softirq_exit", "vec", ""},
    {"ipi", "ipi:ipi_entry", "ipi:ipi_exit", "", "reason"},
};

struct Role {
  const Kind* kind = nullptr;
  bool is_entry = false;
  const Field* number = nullptr;
  const Field* label = nullptr;
};

std::vector<Role> roles_in(const Trace& trace) {
  std::vector<Role> roles(trace.types().size());
  bool has_any = false;
  for (const Kind& kind : kKinds) {
    for (const bool is_entry : {true, false}) {
      const EventType* type = trace.type_named(is_entry ? kind.entry : kind.exit);
      if (type == nullptr) continue;
      has_any = has_any || is_entry;
      const Field* text = type->field(kind.label, Field::Kind::Text);
      roles[type->index] = {&kind, is_entry, type->field(kind.number),
                            text ? text : type->field(kind.label, Field::Kind::TextAddress)};
    }
  }
  if (!has_any) refuse_without("interrupts", "irq:irq_handler_entry", "interrupts");
  return roles;
}

std::string label_of(const Event& event, const Role& role, const KernelNames& kernel) {
  if (role.label != nullptr) return std::string(kernel.text_in(*role.label, event.record));
  // Only its text names a softirq: "vec=1 [action=TIMER]".
  constexpr std::string_view kAction = "[action=";
  std::string label;
  event.type->append_text(label, event.record, kernel);
  const size_t at = label.find(kAction);
  if (at == std::string::npos || !label.ends_with(']')) return "";
  label.pop_back();
  return label.substr(at + kAction.size());
}

using Key = std::tuple<const Kind*, int64_t, std::string>;

struct Totals {
  uint64_t count = 0;
  Durations times;
};

struct Running {
  const Kind* kind;
  int64_t number;
  Totals* totals;  // Null if it is not selected.
  uint64_t since;
  uint64_t nested = 0;
};

void leave(std::vector<Running>& stack, const Kind* kind, int64_t number, uint64_t time) {
  const auto found = std::find_if(stack.rbegin(), stack.rend(), [&](const Running& each) {
    return each.kind == kind && each.number == number;
  });
  if (found == stack.rend()) return;
  const Running ended = *found;
  stack.erase(found.base() - 1, stack.end());
  if (ended.totals != nullptr) ended.totals->times.add(ended.since, time - ended.nested);
  if (!stack.empty()) stack.back().nested += time - ended.since;
}

}  // namespace

void write_interrupts(const Source& source, const Style& style, Output& out) {
  const std::vector<Role> roles = roles_in(source.trace);
  std::map<Key, Totals> handlers;
  std::map<uint32_t, std::vector<Running>> stacks;
  for (Walk walk(source.trace); walk.next();) {
    const bool is_selected = source.gaps.follow(walk);
    if (const Loss* loss = walk.loss(); loss != nullptr && drops_events(*loss)) {
      stacks[loss->cpu].clear();
    }
    const Event* event = walk.event();
    if (event == nullptr || roles[event->type->index].kind == nullptr) continue;
    const Role& role = roles[event->type->index];
    const int64_t number = role.number != nullptr ? role.number->number(event->record) : -1;
    std::vector<Running>& stack = stacks[event->cpu];
    if (!role.is_entry) {
      leave(stack, role.kind, number, event->time);
      continue;
    }
    Totals* totals = nullptr;
    if (is_selected) {
      totals = &handlers[{role.kind, number, label_of(*event, role, source.trace.kernel())}];
      ++totals->count;
    }
    if (stack.size() == kDeepestNesting) stack.erase(stack.begin());  // Exits were not recorded.
    stack.push_back({role.kind, number, totals, event->time});
  }

  std::vector<std::pair<Key, Totals>> rows(handlers.begin(), handlers.end());
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second.times.total; });
  Table table("interrupt", "Interrupts",
              with_duration_columns(
                  {{"kind", "KIND"}, {"number", "NUMBER"}, {"name", "NAME"}, {"count", "COUNT"}}));
  for (const auto& [key, totals] : rows) {
    const auto& [kind, number, label] = key;
    table.add(
        {Cell::words(kind->name), number >= 0 ? Cell::count(static_cast<uint64_t>(number)) : Cell{},
         Cell::words(label), Cell::count(totals.count)},
        totals.times.cells());
  }
  table.write(style, out);
}

}  // namespace boardtap::report
