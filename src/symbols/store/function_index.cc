// The file is a heading, then records of fields that each end with a NUL:
//
//   c ENTRY SYMBOL FILE LINE
//   i CALL NAME FILE LINE UNITS
//   end CHECKSUM
#include "symbols/store/function_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/file.h"
#include "base/parse.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/function_body.h"
#include "symbols/kernel/kallsyms.h"
#include "symbols/kernel/probe_rules.h"
#include "wire/protocol/frames.h"

namespace boardtap::symbols {
namespace {

constexpr size_t kMaxCacheSize = size_t{256} << 20;

template <class... Fields>
void add_record(std::string& bytes, const Fields&... fields) {
  (fmt::format_to(std::back_inserter(bytes), "{}{}", fields, '\0'), ...);
}

void add_inlined_records(const DebugInfo& info, std::string& bytes) {
  struct Found {
    std::optional<TextOffset> call;
    bool can_be_probed = false;
    std::vector<size_t> units;
  };
  const ProbeRules rules(info.file().symbols(), &info.file());
  std::map<std::pair<std::string_view, Definition>, Found> all;
  std::unordered_map<const void*, Found*> by_origin;  // In one unit.
  for (size_t unit = 0; unit < info.units().size(); unit++) {
    by_origin.clear();
    for (const Dwarf_Die& function : Children(info.units()[unit])) {
      if (tag_of(function) != DW_TAG_subprogram || is_declaration(function)) continue;
      const std::vector<Copy> copies = copies_in(info, function);
      if (copies.size() < 2) continue;
      const std::vector<AddressRange> ranges = ranges_of(function);
      for (const Copy& copy : std::span(copies).subspan(1)) {
        Found*& found = by_origin[copy.origin.addr];
        if (found == nullptr)
          found = &all[{name_of(copy.origin), definition_of(info, copy.origin)}];
        if (found->units.empty() || found->units.back() != unit) found->units.push_back(unit);
        if (found->can_be_probed || !copy.is_call || !holds(ranges, copy.entry.address)) continue;
        found->call = info.file().offset_of({copy.entry.address});
        found->can_be_probed = !rules.why_unprobeable(*found->call);
      }
    }
  }
  for (const auto& [key, found] : all) {
    add_record(bytes, 'i', found.call ? std::to_string(found.call->bytes) : "", key.first,
               key.second.file, key.second.line, fmt::to_string(fmt::join(found.units, " ")));
  }
}

std::string gather(const DebugInfo& info, std::string bytes) {
  for (const Symbol& symbol : info.file().symbols().all()) {
    const SymbolName name(symbol.name);
    if (symbol.kind != Symbol::Kind::Function || name.is_fragment) continue;
    if (const auto die = info.function_at(info.file().address_of(symbol.offset), name.function)) {
      add_record(bytes, 'c', symbol.offset.bytes, symbol.name, info.file_of(*die), line_of(*die));
    }
  }
  add_inlined_records(info, bytes);
  add_record(bytes, "end", wire::crc32(bytes));
  return bytes;
}

}  // namespace

FunctionIndex::FunctionIndex(const DebugInfo& info, const std::string& cache_directory) {
  // Tools that rewrite DWARF leave the build id as it was.
  const std::string heading =
      fmt::format("boardtap functions 1, of {} bytes\n", info.file().section(".debug_info").size());
  std::optional<std::string> path = cache_path(cache_directory, info.file().build_id());
  if (path) {
    *path += ".functions";
    if (Result<std::string> kept = read_file(*path, kMaxCacheSize)) bytes_ = std::move(*kept);
    if (parse(heading)) return;
  }
  bytes_ = gather(info, heading);
  parse(heading);
  if (path) write_cache_file(*path, bytes_);
}

bool FunctionIndex::parse(std::string_view heading) {
  compiled_.clear();
  inlined_.clear();
  if (!bytes_.starts_with(heading)) return false;
  std::string_view rest = std::string_view(bytes_).substr(heading.size());
  const auto field = [&rest] { return take_until(rest, '\0'); };
  std::string_view kind;
  while ((kind = field()) == "c" || kind == "i") {
    std::optional<TextOffset> offset;
    if (const auto bytes = parse_number<int64_t>(field())) offset = {*bytes};
    const std::string_view name = field();
    const Definition definition{field(), parse_number<uint32_t>(field()).value_or(0)};
    if (kind == "i") {
      inlined_.push_back({name, definition, offset, field()});
    } else if (offset) {
      compiled_.push_back({*offset, name, definition});
    }
  }
  if (kind != "end") return false;
  const std::string_view records(bytes_.c_str(), kind.data());
  return parse_number<uint32_t>(field()) == wire::crc32(records);
}

std::vector<size_t> FunctionIndex::Inlined::units() const {
  std::vector<size_t> indices;
  for (const std::string_view word : split_words(unit_list, " ")) {
    if (const auto index = parse_number<size_t>(word)) indices.push_back(*index);
  }
  return indices;
}

std::optional<Definition> FunctionIndex::definition(TextOffset entry,
                                                    std::string_view symbol) const {
  auto found = std::ranges::lower_bound(compiled_, entry, {}, &Compiled::entry);
  for (; found != compiled_.end() && found->entry == entry; ++found) {
    if (found->symbol == symbol) return found->definition;
  }
  return std::nullopt;
}

}  // namespace boardtap::symbols
