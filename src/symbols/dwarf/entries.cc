#include "symbols/dwarf/entries.h"

#include <set>

namespace boardtap::symbols {
namespace {

constexpr int kC17 = 0x2c;
constexpr std::string_view kOperator = "operator";
constexpr std::string_view kAnonymous = "(anonymous namespace)::";

struct Walk {
  const std::function<void(Dwarf_Die, const std::string&)>& visit;
  bool nests;
  std::set<const void*> imported;

  void enter(Dwarf_Die parent, const std::string& scope, bool is_local, int depth) {
    if (depth > kDeepestDwarf) return;
    for (const Dwarf_Die& die : Children(parent)) {
      const int tag = tag_of(die);
      if (tag == DW_TAG_imported_unit) {
        const std::optional<Dwarf_Die> unit = referred_to(die, DW_AT_import);
        if (unit && imported.insert(unit->addr).second) enter(*unit, scope, false, depth + 1);
        continue;
      }
      // A function holds the classes of its lambdas.
      if (!is_local || is_record(tag)) visit(die, scope);
      if (!nests) continue;
      const bool is_code = tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
      if ((!is_code && !is_record(tag) && tag != DW_TAG_namespace) ||
          (is_code && is_declaration(die))) {
        continue;
      }
      const std::string name(name_of(die));
      enter(die, name.empty() ? scope : scope + name + "::", is_code, depth + 1);
    }
  }
};

// The length of an operator's name at the start of `text`, whose brackets do not nest.
size_t operator_length(std::string_view text) {
  if (!text.starts_with(kOperator)) return 0;
  const std::string_view rest = text.substr(kOperator.size());
  if (rest.starts_with("()")) return kOperator.size() + 2;
  if (rest.starts_with(' ')) return std::min(text.find('('), text.size());
  const size_t signs = std::min(rest.find_first_not_of("+-*/%^&|~!=<>,[]"), rest.size());
  return signs == 0 ? 0 : kOperator.size() + signs;
}

// Calls `visit` with each run of `text`, and how deep in brackets it is. They count as inside.
template <class Visit>
void scan(std::string_view text, const Visit& visit) {
  int depth = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t length = std::max<size_t>(operator_length(text.substr(at)), 1);
    const char c = length == 1 ? text[at] : '\0';
    if (c == '<' || c == '(' || c == '{' || c == '[') ++depth;
    visit(at, length, depth);
    if (c == '>' || c == ')' || c == '}' || c == ']') --depth;
    at += length;
  }
}

void add_endings(std::string_view name, std::vector<std::string>& spellings) {
  spellings.emplace_back(name);
  scan(name, [&](size_t at, size_t /*length*/, int depth) {
    if (depth == 0 && name.substr(at).starts_with("::"))
      spellings.emplace_back(name.substr(at + 2));
  });
}

}  // namespace

bool is_c_unit(Dwarf_Die unit) {
  const int language = dwarf_srclang(&unit);
  if (language < 0) return tag_of(unit) != DW_TAG_partial_unit;
  return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
         language == DW_LANG_C11 || language == kC17 || language == DW_LANG_Mips_Assembler;
}

void for_each_entry(Dwarf_Die unit,
                    const std::function<void(Dwarf_Die, const std::string&)>& visit) {
  Walk{visit, !is_c_unit(unit)}.enter(unit, "", false, 0);
}

std::vector<Dwarf_Die> entries_of(Dwarf_Die unit) {
  std::vector<Dwarf_Die> entries;
  for_each_entry(unit, [&](Dwarf_Die die, const std::string&) { entries.push_back(die); });
  return entries;
}

std::string without_signature(std::string_view demangled) {
  std::string text(demangled);
  for (size_t at = 0; (at = text.find(kAnonymous)) != std::string::npos;) {
    text.erase(at, kAnonymous.size());
  }
  for (size_t at = 0; (at = text.find("[abi:")) != std::string::npos;) {
    text.erase(at, std::min(text.find(']', at), text.size()) - at + 1);
  }
  size_t end = text.size();
  scan(text, [&](size_t at, size_t length, int depth) {
    if (depth == 1 && length == 1 && text[at] == '(') end = at;
  });
  text.resize(end);
  // Only a template has its result in front. A thunk keeps the words that say what it is.
  if (!text.ends_with('>') || text.find(" thunk to ") != std::string::npos) return text;
  size_t start = 0;
  scan(text, [&](size_t at, size_t /*length*/, int depth) {
    if (depth == 0 && text[at] == ' ' && text[at + 1] != '<') start = at + 1;
  });
  return text.substr(start);
}

std::vector<std::string> spellings_of(std::string_view qualified) {
  std::vector<std::string> spellings;
  add_endings(qualified, spellings);
  if (qualified.find('<') == std::string_view::npos) return spellings;
  std::string plain;
  scan(qualified, [&](size_t at, size_t length, int depth) {
    if (depth == 0) plain += qualified.substr(at, length);
  });
  add_endings(plain, spellings);
  return spellings;
}

}  // namespace boardtap::symbols
