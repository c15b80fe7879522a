// An optimiser leaves the mark of a statement where the statement would have run, which is often
// among the instructions of some other. So a mark is judged by the marks that control reaches it
// from, and not by the address ranges that hold it.
#include "symbols/dwarf/function_body.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

namespace boardtap::symbols {
namespace {

std::optional<Moment> entry_of_inlined(Dwarf_Die die) {
  const std::vector<AddressRange> ranges = ranges_of(die);
  Dwarf_Attribute attribute;
  Dwarf_Addr address = 0;
  if (dwarf_formaddr(dwarf_attr(&die, DW_AT_entry_pc, &attribute), &address) == 0) {
    return Moment{arch::code_address(address),
                  static_cast<uint32_t>(number_of(die, DW_AT_GNU_entry_view).value_or(0))};
  }
  if (ranges.empty()) return std::nullopt;
  return Moment{ranges[0].start + number_of(die, DW_AT_entry_pc).value_or(0), Moment::kLastView};
}

// GCC may inline a tail back into its head, as if the function's first line called it.
bool is_tail(const Copy& copy, Dwarf_Die caller) {
  return copy.origin.addr == caller.addr &&
         number_of(copy.die, DW_AT_call_line) == number_of(caller, DW_AT_decl_line) &&
         number_of(copy.die, DW_AT_call_column) == number_of(caller, DW_AT_decl_column);
}

void add_inlined(Dwarf_Die parent, Dwarf_Die caller, int depth, std::vector<Copy>& copies) {
  if (depth > kDeepestDwarf) return;
  for (Dwarf_Die& child : Children(parent)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_lexical_block) add_inlined(child, caller, depth + 1, copies);
    if (tag != DW_TAG_inlined_subroutine) continue;
    Copy copy{child, origin_of(child)};
    if (const std::optional<Moment> entry = entry_of_inlined(child)) {
      copy.entry = *entry;
      copy.is_call = !is_tail(copy, caller);
      copies.push_back(copy);
    }
    add_inlined(child, copy.origin, depth + 1, copies);
  }
}

}  // namespace

std::vector<Copy> copies_in(const DebugInfo& info, Dwarf_Die function) {
  const std::vector<AddressRange> ranges = ranges_of(function);
  if (ranges.empty()) return {};
  const Symbol* symbol = info.file().symbol_at(ranges[0].start);
  if (symbol == nullptr) return {};  // The linker discarded it.
  std::vector<Copy> copies{
      {function, origin_of(function), {ranges[0].start}, !SymbolName(symbol->name).is_fragment}};
  add_inlined(function, copies[0].origin, 0, copies);
  return copies;
}

struct FunctionBody::Statement {
  const Row* row = nullptr;
  const Copy* begins = nullptr;  // The copy whose entry it is.
  bool repeats_entry = false;    // It is a duplicate of some entry, which DWARF does not list.
  std::vector<size_t> next;      // The statements of the same function that can follow it.
  std::set<const Copy*> owners;  // The copies from whose entries it is reached.

  bool is_entry() const { return begins != nullptr || repeats_entry; }
};

FunctionBody::FunctionBody(const DebugInfo& info, std::span<const Copy> copies,
                           std::span<const TextOffset> patched)
    : info_(info),
      copies_(copies),
      ranges_(ranges_of(copies[0].die)),
      lines_(info.lines_of(unit_of(copies[0].die))),
      code_(info.file(), ranges_, patched) {}

std::vector<const Copy*> FunctionBody::copies_of(const Definition& definition) const {
  std::vector<const Copy*> found;
  for (const Copy& copy : copies_) {
    if (line_of(copy.origin) == definition.line && info_.file_of(copy.origin) == definition.file) {
      found.push_back(&copy);
    }
  }
  return found;
}

FunctionBody::Statements FunctionBody::statements_of(const Definition& definition,
                                                     std::span<const Copy* const> copies) const {
  Statements statements;
  for (const AddressRange& range : ranges_) {
    for (const Row& row : lines_.rows_in(range)) {
      if (row.begins_statement && row.function == definition) statements.push_back({&row});
    }
  }
  const auto moment = [](const Statement& statement) { return statement.row->moment; };
  std::ranges::sort(statements, {}, moment);

  const Row* entry_mark = nullptr;
  for (const Copy* copy : copies) {
    const auto first = std::ranges::lower_bound(statements, copy->entry, {}, moment);
    if (first == statements.end() || moment(*first).address != copy->entry.address) continue;
    first->begins = copy;
    if (copy->is_inlined() && first->row->line == definition.line) entry_mark = first->row;
  }
  // All that a macro makes has one line and column, so there an entry looks like any statement.
  if (entry_mark == nullptr || lines_.last_line(definition) == definition.line) return statements;
  const bool is_one_function = std::ranges::all_of(
      copies, [&](const Copy* copy) { return copy->origin.addr == copies[0]->origin.addr; });
  for (Statement& each : statements) {
    each.repeats_entry = is_one_function && each.begins == nullptr && each.row->column != 0 &&
                         each.row->line == entry_mark->line &&
                         each.row->column == entry_mark->column;
  }
  return statements;
}

// Fills in `next` and `owners`.
void FunctionBody::link(Statements& statements, size_t copies) const {
  const auto address_of = [](const Statement& statement) { return statement.row->moment.address; };
  for (size_t i = 0; i < statements.size(); ++i) {
    const uint64_t start = address_of(statements[i]);
    if (i + 1 < statements.size() && address_of(statements[i + 1]) == start) {
      statements[i].next = {i + 1};
      continue;
    }
    std::unordered_set<uint64_t> seen;
    for (std::vector<uint64_t> pending = code_.successors(start); !pending.empty();) {
      const uint64_t address = pending.back();
      pending.pop_back();
      if (!seen.insert(address).second) continue;
      const auto met = std::ranges::lower_bound(statements, address, {}, address_of);
      if (met != statements.end() && address_of(*met) == address) {
        statements[i].next.push_back(met - statements.begin());
      } else {
        for (const uint64_t next : code_.successors(address)) pending.push_back(next);
      }
    }
  }

  // The statements of a copy with no marked entry would pass for those of the copy before it.
  const auto marked = std::ranges::count_if(statements, &Statement::begins);
  if (static_cast<size_t>(marked) != copies) return;
  for (Statement& entry : statements) {
    if (entry.begins == nullptr) continue;
    for (std::vector<Statement*> pending{&entry}; !pending.empty();) {
      Statement& reached = *pending.back();
      pending.pop_back();
      if (!reached.owners.insert(entry.begins).second) continue;
      for (const size_t next : reached.next) {
        if (!statements[next].is_entry()) pending.push_back(&statements[next]);
      }
    }
  }
}

CodeLocation FunctionBody::location(const Copy& copy, const Definition& definition, Moment moment,
                                    uint32_t line) const {
  CodeLocation result{info_.full_name(copy.origin), definition,   line, moment,
                      copies_[0].die.addr,          copy.die.addr};
  std::vector<uint64_t> probes = code_.watch(moment.address);
  result.is_conditional = probes.empty();
  if (probes.empty()) probes.push_back(moment.address);
  for (const uint64_t address : probes) result.probes.push_back(info_.file().offset_of({address}));
  return result;
}

CodeLocation FunctionBody::location(const Statement& statement, std::span<const Copy* const> copies,
                                    uint32_t line) const {
  const Row& row = *statement.row;
  std::vector<const Copy*> owners(statement.owners.begin(), statement.owners.end());
  if (copies.size() == 1) owners = {copies[0]};
  bool is_sure = true;
  if (owners.empty()) {
    // Ranges tell whose an instruction is, so they serve if the instruction is the statement's.
    const Row& instruction = lines_.rows_in({row.moment.address, row.moment.address + 1}).back();
    is_sure = instruction.function == row.function && instruction.line == row.line;
    // A copy comes after those that it is nested in.
    for (const Copy* copy : copies) {
      if (holds(ranges_of(copy->die), row.moment.address)) owners = {copy};
    }
  }
  CodeLocation result =
      location(owners.empty() ? *copies.back() : *owners.back(), row.function, row.moment, line);
  result.is_copy_known = is_sure && owners.size() == 1;
  return result;
}

std::vector<CodeLocation> FunctionBody::calls(const Definition& definition) const {
  const std::vector<const Copy*> copies = copies_of(definition);
  std::vector<CodeLocation> locations;
  for (const Copy* copy : copies) {
    if (copy->is_call && holds(ranges_, copy->entry.address)) {
      locations.push_back(location(*copy, definition, copy->entry, definition.line));
    }
  }
  // Unrolling a loop or threading a jump duplicates a call, and DWARF gives only one entry.
  // Where there is a tail, a duplicate may be of its entry instead.
  if (!std::ranges::all_of(copies, &Copy::is_call)) return locations;
  for (const Statement& statement : statements_of(definition, copies)) {
    if (statement.repeats_entry) locations.push_back(location(statement, copies, definition.line));
  }
  return locations;
}

std::vector<CodeLocation> FunctionBody::statements(const Definition& definition) const {
  const std::vector<const Copy*> copies = copies_of(definition);
  if (copies.empty()) return {};
  Statements statements = statements_of(definition, copies);
  link(statements, copies.size());

  std::vector<bool> from_same(statements.size());
  std::vector<bool> from_other(statements.size());
  std::vector<size_t> ways_in(statements.size());
  for (const Statement& statement : statements) {
    for (const size_t next : statement.next) {
      const bool is_same = statements[next].row->line == statement.row->line;
      (is_same ? from_same : from_other)[next] = true;
      ++ways_in[next];
    }
  }
  // Where paths join, the marks may be meant for only one of them, but a probe sees them all.
  std::vector<bool> rejoined(statements.size());
  for (const Statement& statement : statements) {
    for (const size_t join : statement.next) {
      if (ways_in[join] < 2) continue;
      const uint64_t address = statements[join].row->moment.address;
      for (size_t i = join; i < statements.size(); ++i) {
        const Statement& met = statements[i];
        if (met.row->moment.address != address || met.is_entry()) break;
        if (met.row->line == statement.row->line) rejoined[i] = true;
      }
    }
  }
  std::map<uint32_t, size_t> marks;
  for (const Statement& statement : statements) ++marks[statement.row->line];

  std::vector<CodeLocation> locations;
  for (size_t i = 0; i < statements.size(); ++i) {
    const Statement& statement = statements[i];
    const bool enters = statement.begins != nullptr
                            ? statement.begins->is_call
                            : statement.repeats_entry || from_other[i] || !from_same[i];
    if (!enters) continue;
    locations.push_back(location(statement, copies, statement.row->line));
    // A static key or a jump table leads here, perhaps from another statement of the line.
    const bool has_unseen_way = ways_in[i] == 0 && !statement.is_entry();
    locations.back().may_repeat = rejoined[i] || (has_unseen_way && marks[statement.row->line] > 1);
  }
  return locations;
}

}  // namespace boardtap::symbols
