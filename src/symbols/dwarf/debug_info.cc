#include "symbols/dwarf/debug_info.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/failure.h"
#include "symbols/dwarf/entries.h"
#include "symbols/dwarf/name_search.h"
#include "symbols/values/unreadable.h"

namespace boardtap::symbols {
namespace {

// A landing pad and ftrace's NOPs, which DWARF may leave out of a function.
constexpr uint64_t kMaxPreambleLength = 12;

// With split DWARF, the vmlinux holds only a skeleton of each unit.
Dwarf_Die full_unit(Dwarf_Die unit) {
  uint8_t type = 0;
  Dwarf_Die split{};
  dwarf_cu_info(unit.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
  return type == DW_UT_skeleton && split.addr != nullptr ? split : unit;
}

void add_code(Dwarf_Die die, std::vector<CodeRange>& code) {
  for (const AddressRange& range : ranges_of(die)) code.push_back({range, die});
}

bool is_assembler(Dwarf_Die unit) { return dwarf_srclang(&unit) == DW_LANG_Mips_Assembler; }

bool is_core_header(std::string_view path) {
  const std::string_view directory = path.substr(0, path.rfind('/'));
  return path.ends_with(".h") &&
         (path.starts_with("include/") || path.find("/include/") != std::string_view::npos ||
          path.starts_with("kernel/") || directory == "mm" || directory == "fs" ||
          directory == "block");
}

bool remove_directory(std::string& path, const std::string& directory) {
  if (directory.empty()) return false;
  const std::string prefix = directory.ends_with('/') ? directory : directory + '/';
  if (!path.starts_with(prefix)) return false;
  path.erase(0, prefix.size());
  return true;
}

// libdw puts the build directory in front of some relative paths and not of others.
std::string without_build_directory(std::string_view path, Dwarf_Die unit) {
  std::string result(path);
  const std::string directory(string_of(unit, DW_AT_comp_dir));
  while (remove_directory(result, directory)) {
  }
  return std::filesystem::path(result).lexically_normal();
}

}  // namespace

bool defines_type(Dwarf_Die die, int tag) {
  const int own = tag_of(die);
  const bool is_type = is_record(own) || own == DW_TAG_enumeration_type || own == DW_TAG_typedef ||
                       own == DW_TAG_base_type;
  const auto is_class = [](int each) { return is_record(each) && each != DW_TAG_union_type; };
  return is_type && (tag == 0 || tag == own || (is_class(tag) && is_class(own))) &&
         !is_declaration(die);
}

bool path_ends_with(std::string_view path, std::string_view ending) {
  return path.ends_with(ending) &&
         (path.size() == ending.size() || path[path.size() - ending.size() - 1] == '/');
}

DebugInfo::DebugInfo(const ElfImage& file, std::function<const DebugInfo*()> base)
    : file_(file),
      base_(std::move(base)),
      dwarf_(dwarf_begin_elf(file.elf(), DWARF_C_READ, nullptr), dwarf_end) {
  if (!dwarf_) {
    throw Failure(fmt::format("cannot read the DWARF in {}: {}", file.path(), dwarf_errmsg(-1)),
                  {"if its debug sections are compressed, 'objcopy --decompress-debug-sections' "
                   "unpacks them; otherwise copy or download it again"});
  }
}

Dwarf_Die DebugInfo::entry(const void* address) const {
  Dwarf_Die die;
  if (dwarf_die_addr_die(dwarf_.get(), const_cast<void*>(address), &die) == nullptr) {
    if (const DebugInfo* kernel = base()) return kernel->entry(address);
    throw Failure(fmt::format("the DWARF in {} is damaged", file_.path()),
                  {"copy or download it again"});
  }
  return die;
}

Type DebugInfo::type_of(Dwarf_Die die) const {
  const std::optional<Dwarf_Die> type = referred_to(die, DW_AT_type);
  return {*this, type ? type->addr : nullptr};
}

std::span<const Dwarf_Die> DebugInfo::units() const {
  if (!units_) {
    units_.emplace();
    Dwarf_Die unit;
    for (Dwarf_CU* at = nullptr;
         dwarf_get_units(dwarf_.get(), at, &at, nullptr, nullptr, &unit, nullptr) == 0;) {
      if (unit.addr != nullptr) units_->push_back(full_unit(unit));
    }
  }
  return *units_;
}

std::optional<Dwarf_Die> DebugInfo::unit_at(LinkAddress address) const {
  Dwarf_Die unit;
  if (dwarf_addrdie(dwarf_.get(), address.value, &unit) != nullptr) return full_unit(unit);

  // Clang writes no .debug_aranges.
  if (!unit_code_) {
    unit_code_.emplace();
    for (const Dwarf_Die& each : units()) add_code(each, *unit_code_);
    std::ranges::sort(*unit_code_, {}, &CodeRange::start);
  }
  return holder(*unit_code_, address.value);
}

const std::vector<CodeRange>& DebugInfo::functions_of(Dwarf_Die unit) const {
  const auto [found, is_new] = functions_.try_emplace(unit.addr);
  if (is_new && !is_assembler(unit)) {
    for (Dwarf_Die& die : entries_of(unit)) {
      if (dwarf_tag(&die) == DW_TAG_subprogram) add_code(die, found->second);
    }
  }
  return found->second;
}

// How far into a function DWARF may start it.
uint64_t DebugInfo::slack_at(LinkAddress entry) const {
  uint64_t size = 1;
  for (const Symbol& symbol : file_.symbols().at(file_.offset_of(entry))) {
    size = std::max(size, symbol.size);
  }
  return std::min(kMaxPreambleLength, size - 1);
}

std::optional<Dwarf_Die> DebugInfo::unit_of_function(LinkAddress entry) const {
  return unit_at({entry.value + slack_at(entry)});
}

std::optional<Dwarf_Die> DebugInfo::function_at(LinkAddress entry, std::string_view name) const {
  const uint64_t slack = slack_at(entry);
  const std::optional<Dwarf_Die> unit = unit_of_function(entry);
  if (!unit) return std::nullopt;
  std::optional<Dwarf_Die> found;
  for (const CodeRange& code : functions_of(*unit)) {
    if (code.start - entry.value > slack) continue;
    if (!found || name_of(code.die) == name) found = code.die;
  }
  if (found || is_assembler(*unit) || !is_c_unit(*unit)) return found;

  // GCC gives no address to a function whose body it has replaced with that of an identical one.
  return find_child(*unit, [&](Dwarf_Die die) {
    return tag_of(die) == DW_TAG_subprogram && !is_declaration(die) && name_of(die) == name;
  });
}

LinkAddress DebugInfo::described_entry(Dwarf_Die function, LinkAddress entry) const {
  for (const AddressRange& code : ranges_of(function)) {
    if (code.start - entry.value <= kMaxPreambleLength) return {code.start};
  }
  return entry;
}

// What comes before init/main.c in the paths of a kernel that was built outside its source tree.
const std::string& DebugInfo::source_root() const {
  if (source_root_) return *source_root_;
  constexpr std::string_view kMain = "init/main.c";
  std::string root;
  const Symbol* start = file_.symbols().find("start_kernel");
  const auto unit =
      start != nullptr
          ? unit_at(LinkAddress{file_.address_of(start->offset).value + kMaxPreambleLength})
          : std::nullopt;
  if (unit) {
    const std::string path = without_build_directory(name_of(*unit), *unit);
    if (path_ends_with(path, kMain)) root = path.substr(0, path.size() - kMain.size());
  }
  return source_root_.emplace(root);
}

std::string DebugInfo::relative_path(std::string_view path, Dwarf_Die unit) const {
  std::string result = without_build_directory(path, unit);
  remove_directory(result, source_root());
  return result;
}

std::string_view DebugInfo::source_path(const char* path, Dwarf_Die unit) const {
  if (path == nullptr) return "";
  const auto [known, is_new] = paths_.try_emplace(path);
  if (is_new) known->second = relative_path(path, unit);
  return known->second;
}

std::string_view DebugInfo::full_name(Dwarf_Die die) const {
  if (!file_.is_program()) return name_of(die);
  die = origin_of(die);
  die = referred_to(die, DW_AT_specification).value_or(die);
  const Dwarf_Die unit = unit_of(die);
  if (is_c_unit(unit)) return name_of(die);
  const auto [entry, is_new] = full_names_.try_emplace(unit.addr);
  auto& names = entry->second;
  if (is_new) {
    for_each_entry(unit, [&](Dwarf_Die each, const std::string& scope) {
      if (!scope.empty() && !name_of(each).empty())
        names[each.addr].assign(scope).append(name_of(each));
    });
  }
  const auto found = names.find(die.addr);
  return found != names.end() ? found->second : name_of(die);
}

bool DebugInfo::is_called(Dwarf_Die die, std::string_view name) const {
  const std::string_view own = name_of(die);
  if (own == name) return true;
  if (own.empty() || !name.ends_with(own) || !file_.is_program()) return false;
  return ("::" + std::string(full_name(die))).ends_with("::" + std::string(name));
}

Dwarf_CFI* DebugInfo::exception_frames() const {
  if (!exception_frames_ && file_.is_program()) {
    exception_frames_.reset(dwarf_getcfi_elf(file_.code().elf()));
  }
  return exception_frames_.get();
}

const LineTable& DebugInfo::lines_of(Dwarf_Die unit) const {
  return lines_.try_emplace(unit.addr, *this, unit).first->second;
}

const FunctionIndex& DebugInfo::index() const {
  return index_ ? *index_ : index_.emplace(*this, cache_directory_);
}

// None where only libdw can tell.
std::optional<std::string_view> DebugInfo::listed_file(Dwarf_Die unit, uint64_t index) const {
  const auto [entry, is_new] = files_.try_emplace(unit.addr);
  Files& files = entry->second;
  if (is_new && dwarf_cu_getdwarf(unit.cu) == dwarf_.get()) {
    files.names = read_file_names(file_.section(".debug_line"), file_.section(".debug_line_str"),
                                  number_of(unit, DW_AT_stmt_list).value_or(UINT64_MAX));
  }
  if (index >= files.names.size() || files.names[index].name.empty()) return std::nullopt;
  const auto [path, is_unknown] = files.paths.try_emplace(index);
  if (is_unknown) {
    const auto [directory, name] = files.names[index];
    const bool is_whole = directory.empty() || name.starts_with('/');
    path->second = relative_path(is_whole ? name : fmt::format("{}/{}", directory, name), unit);
  }
  return path->second;
}

std::string_view DebugInfo::file_of(Dwarf_Die die) const {
  // dwarf_decl_file() takes file 0 for "none", though DWARF 5 gives it a meaning.
  const auto number = file_number(die, DW_AT_decl_file);
  if (!number) return "";
  auto [unit, index] = *number;
  if (const auto path = listed_file(unit, index)) return *path;
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return "";
  return source_path(dwarf_filesrc(files, index, nullptr, nullptr), unit);
}

std::string DebugInfo::file_of_unit(Dwarf_Die unit) const {
  return relative_path(name_of(unit), unit);
}

std::string DebugInfo::source_of(Dwarf_Die die) const {
  const std::string path(file_of(die));
  const std::optional<uint64_t> line = number_of(die, DW_AT_decl_line);
  return !path.empty() && line ? fmt::format("{}:{}", path, *line) : path;
}

std::optional<Dwarf_Die> DebugInfo::find(std::string_view name,
                                         const std::function<bool(Dwarf_Die)>& wanted) const {
  if (!file_.is_program()) {
    return search_by_name(file_, units(), name, wanted, [](Dwarf_Die) { return true; });
  }
  for (const Dwarf_Die& unit : units()) {
    for (const Dwarf_Die& die : entries_of(unit)) {
      if (is_called(die, name) && wanted(die)) return die;
    }
  }
  return std::nullopt;
}

// A type in a public or core header ends the search. Drivers often give different types one name.
std::vector<Dwarf_Die> DebugInfo::distinct_definitions(int tag, std::string_view name) const {
  std::vector<Dwarf_Die> found;
  const auto is_new = [&](Dwarf_Die die) {
    return defines_type(die, tag) && std::ranges::none_of(found, [&](Dwarf_Die known) {
             return number_of(known, DW_AT_decl_line) == number_of(die, DW_AT_decl_line) &&
                    number_of(known, DW_AT_byte_size) == number_of(die, DW_AT_byte_size);
           });
  };
  if (file_.is_program()) {
    find(name, [&](Dwarf_Die die) {
      if (is_new(die)) found.push_back(die);
      return false;
    });
    const auto is_inner = [&](Dwarf_Die die) { return full_name(die) != name; };
    if (!std::ranges::all_of(found, is_inner)) std::erase_if(found, is_inner);
    // As in "typedef struct node node".
    const auto is_typedef = [](Dwarf_Die die) { return tag_of(die) == DW_TAG_typedef; };
    if (!std::ranges::all_of(found, is_typedef)) std::erase_if(found, is_typedef);
    return found;
  }
  const auto is_core = [&](Dwarf_Die die) {
    found.push_back(die);
    return tag_of(die) == DW_TAG_base_type || is_core_header(file_of(die));
  };
  if (const auto die = search_by_name(file_, units(), name, is_new, is_core)) return {*die};
  return found;
}

std::optional<Dwarf_Die> DebugInfo::find_type(int tag, std::string_view name,
                                              std::string_view header) const {
  const auto [cached, is_new] = definitions_.try_emplace({tag, std::string(name)});
  if (is_new) cached->second = distinct_definitions(tag, name);
  const std::vector<Dwarf_Die>& found = cached->second;
  if (found.empty()) return base() != nullptr ? base()->find_type(tag, name, header) : std::nullopt;
  if (found.size() == 1) return found[0];

  std::string places;
  for (const Dwarf_Die& die : found) {
    if (!header.empty() && path_ends_with(file_of(die), header)) return die;
    places += (places.empty() ? "" : ", ") + source_of(die);
  }
  const auto several_in = [&](const std::string& file) {
    return fmt::format("{} has {} different types called '{}'", file, found.size(), name);
  };
  if (file_.is_program()) {
    throw not_defined(
        several_in(file_.title("")),
        {"they are defined at " + places,
         "give its namespace, or use it in a probe of a function whose file defines it"});
  }
  if (file_of(found[0]).empty()) {
    throw not_defined(
        several_in(file_.path()),
        {"it does not record which file defines each: give the kernel's vmlinux with -r"});
  }
  throw not_defined(several_in("the kernel"),
                    {"they are defined at " + places,
                     fmt::format(R"(choose one with @cast(pointer, "{}", "kernel<{}>"))", name,
                                 file_of(found[0]))});
}

}  // namespace boardtap::symbols
