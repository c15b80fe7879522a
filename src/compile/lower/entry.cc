#include "compile/lower/entry.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "compile/ir/effects.h"
#include "compile/ir/warning_counters.h"
#include "compile/lower/nodes.h"
#include "compile/lower/syntax.h"

namespace boardtap::compile::lowering {
namespace {

constexpr uint32_t kMinCapacity = 4096;
constexpr int kMaxFallibleValues = 63;

probes::Site entry_of(probes::Site site) {
  if (!site.wire) return site;
  site.wire->serves_return = true;
  if (wire::Kprobe* kprobe = site.wire->kprobe()) {
    kprobe->position = wire::Position::Entry;
    kprobe->max_active = 0;
  } else if (wire::UserProbe* user = site.wire->user()) {
    user->position = wire::Position::Entry;
    user->exits.clear();
  }
  return site;
}

// Stricter than may_fail(): it counts every assignment to a global and every effect of the library.
bool can_fail(const Node& node) {
  return may_fail(node) || (writes_global(node) && node.op != Op::Delete) ||
         (node.op == Op::Intrinsic && has_effect(node));
}

// An access to the entry of the current call. The thread and the frame tell calls apart, so that a
// missed return cannot shift the others. Placement looks for the thread's id as the first key.
struct Slot {
  uint32_t array;
  std::optional<int64_t> site_number;  // None in an array of the site's own, keyed by thread alone.
  wire::Place place;

  template <class... Nodes>
  Node operator()(Op op, Type type, Nodes... rest) const {
    Node access = ir::indexed(op, type, array, ir::intrinsic(Intrinsic::Tid));
    if (site_number) {
      access.args.push_back(ir::make(Op::Frame, Type::Long));
      access.args.push_back(ir::number(*site_number));
    }
    (access.args.push_back(std::move(rest)), ...);
    return ir::with_place(place, std::move(access));
  }
};

}  // namespace

uint32_t EntryArrays::array(Type type, uint32_t ordinal, bool is_own) {
  std::vector<wire::Global>& globals = unit_.program().globals;
  const auto [entry, is_new] =
      arrays_.emplace(std::tuple(type, ordinal, is_own ? owners_ : 0), globals.size());
  if (is_new) {
    globals.push_back({.name = fmt::format("@entry{}", entry->second),
                       .type = type,
                       .keys = std::vector(is_own ? 1 : 3, Type::Long),
                       .capacity = std::max(kMinCapacity, unit_.program().limits.map_entries),
                       .origin = wire::Global::Origin::Entry});
  }
  return entry->second;
}

Node EntryArrays::count_miss() {
  ir::Program& program = unit_.program();
  if (!count_miss_)
    count_miss_ = add_counter(program, fmt::format("misses{}", program.globals.size()));
  return *count_miss_;
}

void EntryArrays::warn_of_misses(const lang::Location& owner) {
  if (!count_miss_) return;
  add_warning(
      unit_.program(), *count_miss_,
      "skipped %d returns that had no values from their entry, as after a fork or for a call "
      "older than the run",
      unit_.places().add(owner));
}

EntryValues::EntryValues(Unit& unit, const probes::Site& return_site, const lang::Location& owner)
    : unit_(unit),
      site_(entry_of(return_site)),
      place_(unit.places().add(owner)),
      code_(unit, "@entry", owner, &site_) {}

Typed EntryValues::use(const Expr& expr, const std::optional<lang::Location>& blame,
                       wire::Place place, BodyLowering& user) {
  const Saved& saved = find_or_add(expr, blame, place, user);
  std::vector<Node> check;
  if (saved.bit != 0) {
    if (mask_ == ir::kNone) mask_ = user.add_local(Type::Long);
    Node error = ir::intrinsic(
        Intrinsic::Error, unit_.string("this value could not be read at the function's entry"));
    error.place = place;
    check.push_back(
        ir::when(combine(Operator::BitAnd, ir::local(mask_, Type::Long), ir::number(saved.bit)),
                 ir::nothing(), std::move(error)));
  }
  return {after(std::move(check), ir::local(saved.local, saved.at_entry.node.type)),
          saved.at_entry.pointer};
}

const EntryValues::Saved& EntryValues::find_or_add(const Expr& expr,
                                                   const std::optional<lang::Location>& blame,
                                                   wire::Place place, BodyLowering& user) {
  for (const Saved& saved : values_) {
    if (same_expression(saved.expr, expr)) return saved;
  }
  Saved saved{expr, code_.lone_expression(expr, blame)};
  saved.local = user.add_local(saved.at_entry.node.type);
  if (ir::any_of(saved.at_entry.node, can_fail)) {
    const int used = std::popcount(static_cast<uint64_t>(used_bits()));
    if (used == kMaxFallibleValues) {
      throw lang::ScriptError(unit_.places().diagnostic(
          place, fmt::format("a probe can read at most {} values at entry", kMaxFallibleValues)));
    }
    saved.bit = int64_t{1} << used;
  }
  return values_.emplace_back(std::move(saved));
}

int64_t EntryValues::used_bits() const {
  int64_t bits = 0;
  for (const Saved& saved : values_) bits |= saved.bit;
  return bits;
}

void EntryValues::truncate(size_t size) {
  values_.erase(values_.begin() + static_cast<ptrdiff_t>(size), values_.end());
}

EntryValues::Linked EntryValues::link(Node body, EntryArrays& arrays, int64_t site_number) {
  std::vector<Node> evaluations;
  std::vector<Node> stores;
  std::vector<Node> takings;
  std::optional<Slot> witness;  // If it has no entry, this call began before the probes were set.
  std::map<Type, uint32_t> ordinals;
  // A thread is in one system call at a time.
  const bool has_own_arrays = site_.calls && arrays.add_owner();
  const auto carry = [&](const Node& from, uint32_t to) {
    const Slot slot{arrays.array(from.type, ordinals[from.type]++, has_own_arrays),
                    has_own_arrays ? std::nullopt : std::optional(site_number), place_};
    // The witness is stored last, so that it never vouches for a value that did not fit.
    stores.insert(stores.begin(), slot(Op::Store, Type::Void, from));
    takings.push_back(ir::set_local(to, slot(Op::Load, from.type)));
    takings.push_back(slot(Op::Delete, Type::Void));
    if (!witness) witness = slot;
  };

  Node mask;
  if (used_bits() != 0) {
    mask = ir::local(code_.add_local(Type::Long), Type::Long);
    carry(mask, mask_);
  }
  for (Saved& saved : values_) {
    const Type type = saved.at_entry.node.type;
    const Node held = ir::local(code_.add_local(type), type);
    Node evaluation = ir::set_local(held.index, std::move(saved.at_entry.node));
    if (saved.bit != 0) {
      Node mark = ir::set_local(mask.index, combine(Operator::BitOr, mask, ir::number(saved.bit)));
      evaluation =
          ir::attempt(ir::statements(std::move(evaluation), std::move(mark)), ir::nothing());
    }
    evaluations.push_back(std::move(evaluation));
    carry(held, saved.local);
  }
  if (!witness || !site_.wire) throw std::logic_error("nothing to save at entry");

  evaluations.push_back(in_order(std::move(stores)));
  takings.push_back(std::move(body));
  Node missed = site_.user ? only_in_process(site_, arrays.count_miss()) : ir::nothing();
  return {
      {*site_.wire, code_.finish(in_order(std::move(evaluations))), place_},
      ir::when((*witness)(Op::Has, Type::Long), in_order(std::move(takings)), std::move(missed))};
}

}  // namespace boardtap::compile::lowering
