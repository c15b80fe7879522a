#include "symbols/dwarf/source_map.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "symbols/elf/zstd_sections.h"

namespace boardtap::symbols {
namespace {

namespace fs = std::filesystem;

bool is_named_scope(int tag) { return tag == DW_TAG_namespace || is_record(tag); }

void sort(std::vector<CodeRange>& code) { std::ranges::stable_sort(code, {}, &CodeRange::start); }

// GCC gives no linkage name to a C++ function that other units cannot call.
std::string qualified_name(Dwarf_Die origin) {
  std::string name(name_of(origin));
  Dwarf_Die unit = unit_of(origin);
  const int language = dwarf_srclang(&unit);
  if (name.empty() || language == DW_LANG_C89 || language == DW_LANG_C99 ||
      language == DW_LANG_C11) {
    return name;
  }
  Dwarf_Die declared = referred_to(origin, DW_AT_specification).value_or(origin);
  Dwarf_Die* scopes = nullptr;
  const int count = dwarf_getscopes_die(&declared, &scopes);
  for (int at = 1; at < count; ++at) {
    const int tag = tag_of(scopes[at]);
    if (!is_named_scope(tag) && tag != DW_TAG_subprogram) continue;
    std::string_view scope = name_of(scopes[at]);
    if (scope.empty()) scope = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
    name.insert(0, "::").insert(0, scope);
  }
  if (count > 0) std::free(scopes);
  return name;
}

std::string function_name(Dwarf_Die origin) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
    const std::string_view linked = string_of(origin, attribute);
    if (linked.starts_with("_Z")) return demangle(linked);
  }
  return qualified_name(origin);
}

// The block or the inlined call, directly within `scope`, that holds `address`.
std::optional<Dwarf_Die> inner_scope(Dwarf_Die scope, uint64_t address) {
  return find_child(scope, [&](Dwarf_Die child) {
    const int tag = tag_of(child);
    return (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
           holds(ranges_of(child), address);
  });
}

}  // namespace

SourceMap::SourceMap(Elf* elf, const std::string& path)
    : dwarf_(dwarf_begin_elf(elf, DWARF_C_READ, nullptr), dwarf_end) {
  if (dwarf_) open_shared_file(path);
}

// The link is a path on the board, so any folder above the debug file may be the root that it
// means.
void SourceMap::open_shared_file(const std::string& path) {
  const char* link = nullptr;
  const void* wanted = nullptr;
  const ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf_.get(), &link, &wanted);
  if (size <= 0) return;
  std::error_code error;
  for (fs::path root = fs::absolute(path, error); root.has_relative_path();) {
    root = root.parent_path();
    const fs::path candidate = root / fs::path(link).relative_path();
    if (!fs::is_regular_file(candidate, error)) continue;
    Fd file =
        with_sections_unpacked(Fd(::open(candidate.c_str(), O_RDONLY | O_CLOEXEC)), candidate);
    Handle shared(dwarf_begin(file.get(), DWARF_C_READ), dwarf_end);
    const void* id = nullptr;
    if (!shared || dwelf_elf_gnu_build_id(dwarf_getelf(shared.get()), &id) != size ||
        std::memcmp(id, wanted, static_cast<size_t>(size)) != 0) {
      continue;
    }
    shared_file_ = std::move(file);
    shared_ = std::move(shared);
    dwarf_setalt(dwarf_.get(), shared_.get());
    return;
  }
}

// Not by .debug_aranges, which Clang leaves out.
std::optional<Dwarf_Die> SourceMap::unit_at(uint64_t address) {
  if (!unit_code_) {
    unit_code_.emplace();
    Dwarf_Die unit;
    Dwarf_Die split;
    uint8_t type = 0;
    for (Dwarf_CU* at = nullptr;
         dwarf_get_units(dwarf_.get(), at, &at, nullptr, &type, &unit, &split) == 0;) {
      if (type != DW_UT_compile && type != DW_UT_skeleton) continue;
      const bool is_split = type == DW_UT_skeleton && split.addr != nullptr;
      for (const AddressRange range : ranges_of(unit)) {
        if (range.start != 0) unit_code_->push_back({range, is_split ? split : unit});
      }
    }
    sort(*unit_code_);
  }
  return holder(*unit_code_, address);
}

void SourceMap::add_functions(Dwarf_Die parent, int depth, Unit& unit) {
  for (Dwarf_Die child : Children(parent)) {
    const int tag = tag_of(child);
    if (tag == DW_TAG_subprogram) {
      for (const AddressRange range : ranges_of(child)) {
        if (range.start != 0) unit.functions.push_back({range, child});
        if (range.start == 0) unit.dropped_end = std::max(unit.dropped_end, range.end);
      }
    }
    const bool may_hold = is_named_scope(tag) || tag == DW_TAG_subprogram ||
                          tag == DW_TAG_lexical_block || tag == DW_TAG_module;
    if (may_hold && depth > 0) add_functions(child, depth - 1, unit);
  }
}

// Most functions are at the top of their unit, which is far quicker to walk than all of it.
std::optional<Dwarf_Die> SourceMap::function_at(Dwarf_Die unit, uint64_t address) {
  const auto [entry, is_new] = units_.try_emplace(unit.addr);
  Unit& known = entry->second;
  if (is_new) {
    add_functions(unit, 0, known);
    sort(known.functions);
  }
  if (!known.has_nested && !holder(known.functions, address)) {
    known = {.has_nested = true};
    add_functions(unit, kDeepestDwarf, known);
    sort(known.functions);
  }
  return holder(known.functions, address);
}

const std::string& SourceMap::full_path(const char* path, Dwarf_Die unit) {
  const auto [entry, is_new] = paths_.try_emplace(path);
  if (!is_new || path == nullptr) return entry->second;
  const std::string folder(string_of(unit, DW_AT_comp_dir));
  const bool is_whole = std::string_view(path).starts_with(folder + '/');
  entry->second = (is_whole ? fs::path(path) : fs::path(folder) / path).lexically_normal();
  return entry->second;
}

SourceLine SourceMap::line_at(Dwarf_Die unit, uint64_t address, uint64_t earliest) {
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  Dwarf_Addr start = 0;
  int line = 0;
  if (row == nullptr || dwarf_lineaddr(row, &start) != 0 || dwarf_lineno(row, &line) != 0 ||
      start < earliest || start <= units_[unit.addr].dropped_end || line <= 0) {
    return {};
  }
  return {full_path(dwarf_linesrc(row, nullptr, nullptr), unit), static_cast<uint32_t>(line)};
}

SourceLine SourceMap::place(Dwarf_Die die, unsigned file_attribute, unsigned line_attribute) {
  const auto number = file_number(die, file_attribute);
  if (!number) return {};
  auto [unit, index] = *number;
  Dwarf_Files* files = nullptr;
  size_t count = 0;
  if (dwarf_getsrcfiles(&unit, &files, &count) != 0 || index >= count) return {};
  return {full_path(dwarf_filesrc(files, index, nullptr, nullptr), unit),
          static_cast<uint32_t>(number_of(die, line_attribute).value_or(0))};
}

const SourceFrame& SourceMap::describe(Dwarf_Die function) {
  const Dwarf_Die origin = origin_of(function);
  const auto [entry, is_new] = described_.try_emplace(origin.addr);
  if (is_new) {
    entry->second.function = function_name(origin);
    entry->second.definition = place(origin, DW_AT_decl_file, DW_AT_decl_line);
  }
  return entry->second;
}

std::vector<SourceFrame> SourceMap::frames_at(uint64_t address, uint64_t symbol_start) {
  const std::optional<Dwarf_Die> unit = dwarf_ ? unit_at(address) : std::nullopt;
  if (!unit) return {SourceFrame{}};
  std::optional<Dwarf_Die> scope = function_at(*unit, address);
  std::vector<SourceFrame> frames{scope ? describe(*scope) : SourceFrame{}};
  for (int depth = 0; scope && depth < 4 * kDeepestDwarf; ++depth) {
    scope = inner_scope(*scope, address);
    if (!scope || tag_of(*scope) != DW_TAG_inlined_subroutine) continue;
    frames.back().at = place(*scope, DW_AT_call_file, DW_AT_call_line);
    frames.push_back(describe(*scope));
    frames.back().is_inlined = true;
  }
  frames.back().at = line_at(*unit, address, symbol_start);
  // Their names are in dwz's shared file, if that was not found.
  std::erase_if(frames, [](const auto& each) { return each.is_inlined && each.function.empty(); });
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace boardtap::symbols
