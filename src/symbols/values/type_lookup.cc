#include "symbols/values/type_lookup.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/near_names.h"
#include "base/parse.h"
#include "symbols/dwarf/entries.h"
#include "symbols/values/unreadable.h"

namespace boardtap::symbols {
namespace {

using Words = std::vector<std::string_view>;

constexpr size_t kMaxPointers = 8;
// The first units of a kernel have all of C's own types, and those of the common headers.
constexpr size_t kCommonUnits = 32;

Words words_of(std::string_view text) {
  Words words = split_words(text, " \t*");
  std::erase_if(words, [](std::string_view word) { return word == "const" || word == "volatile"; });
  return words;
}

bool is_integer_keyword(std::string_view word) {
  return word == "char" || word == "short" || word == "int" || word == "long" || word == "signed" ||
         word == "unsigned";
}

// The same for "unsigned long" as for GCC's "long unsigned int".
Words canonical_integer(Words words) {
  std::erase(words, "int");
  if (std::ranges::find(words, "char") == words.end()) std::erase(words, "signed");
  std::ranges::sort(words);
  return words;
}

std::span<const Dwarf_Die> common_units(const DebugInfo& info) {
  return info.units().first(std::min(kCommonUnits, info.units().size()));
}

std::optional<Dwarf_Die> find_integer(const DebugInfo& info, const Words& words) {
  const Words wanted = canonical_integer(words);
  for (const Dwarf_Die& unit : common_units(info)) {
    for (const Dwarf_Die& die : entries_of(unit)) {
      if (tag_of(die) == DW_TAG_base_type && !name_of(die).empty() &&
          canonical_integer(words_of(name_of(die))) == wanted) {
        return die;
      }
    }
  }
  return std::nullopt;
}

int tag_for(std::string_view keyword) {
  if (keyword == "struct" || keyword == "class") return DW_TAG_structure_type;
  if (keyword == "union") return DW_TAG_union_type;
  return keyword == "enum" ? DW_TAG_enumeration_type : 0;
}

// `module` lists places to look, with colons between: "kernel<linux/fs.h>:ext4".
// Returns the first header that it names.
std::string_view header_of(std::string_view module) {
  const size_t open = module.find('<');
  if (open == std::string_view::npos) return {};
  return module.substr(open + 1, module.find('>', open) - open - 1);
}

Unreadable no_such_type(const DebugInfo& info, std::string_view spelling, std::string_view name,
                        std::optional<Dwarf_Die> unit) {
  std::vector<Dwarf_Die> units(common_units(info).begin(), common_units(info).end());
  if (unit) units.push_back(*unit);
  NearNames near(name);
  for (const Dwarf_Die& each : units) {
    for (const Dwarf_Die& die : Children(each)) {
      if (defines_type(die, 0)) near.consider(name_of(die));
    }
  }
  std::vector<std::string> notes = did_you_mean(near.best());
  notes.push_back(info.file().title("the vmlinux") +
                  " describes only the types that its own code uses");
  return not_defined(fmt::format("no type '{}' in {}", spelling, info.file().title("the kernel")),
                     notes);
}

}  // namespace

Type look_up_type(const DebugInfo& info, std::string_view spelling, std::string_view module,
                  std::optional<Dwarf_Die> unit) {
  const std::string_view header = header_of(module);
  const Words words = words_of(spelling);
  const auto pointers = static_cast<size_t>(std::ranges::count(spelling, '*'));
  if (words.empty() || pointers > kMaxPointers) throw no_such_type(info, spelling, "", unit);

  const int tag = tag_for(words[0]);
  const bool is_void = words == Words{"void"};
  std::optional<Dwarf_Die> die;
  if (std::ranges::all_of(words, is_integer_keyword)) {
    die = find_integer(info, words);
  } else if (!is_void && words.size() == (tag != 0 ? 2 : 1)) {
    const auto is_it = [&](Dwarf_Die each) {
      return defines_type(each, tag) && name_of(each) == words.back();
    };
    if (unit && header.empty()) die = find_child(*unit, is_it);
    if (!die) die = info.find_type(tag, words.back(), header);
  }
  if (!die && spelling.find('<') != std::string_view::npos) {
    die = info.find_type(tag, spelling.substr(tag != 0 ? spelling.find(' ') + 1 : 0));
    if (die) return {info, die->addr};
  }
  if (!die && !is_void) throw no_such_type(info, spelling, words.back(), unit);

  Type type(info, die ? die->addr : nullptr);
  for (size_t i = 0; i < pointers; ++i) type = type.pointer();
  return type;
}

}  // namespace boardtap::symbols
