#include "symbols/user/program.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>

#include "linux/event_format.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/entries.h"
#include "symbols/dwarf/globals.h"
#include "symbols/elf/code_names.h"
#include "symbols/elf/zstd_sections.h"
#include "symbols/values/type_lookup.h"
#include "symbols/values/unreadable.h"

namespace boardtap::symbols {
namespace {

using Reason = Unreadable::Reason;

constexpr const char* kWhereDebugInfoIs =
    "build it with -g, give --sysroot a folder that has its unstripped copy, or set "
    "DEBUGINFOD_URLS";

}  // namespace

Program::Program(std::string path, const HostCopy& copy, UserFiles& files)
    : path_(std::move(path)),
      copy_(copy),
      files_(files),
      file_(ElfImage::of_program(path_, copy.code, copy.debug)),
      build_id_(file_->code().build_id()),
      shared_dwarf_(nullptr, dwarf_end) {}

Program::~Program() = default;

bool Program::is_position_independent() const {
  return file_->code().mapped().header.e_type == ET_DYN;
}

std::optional<uint64_t> Program::file_offset_of(LinkAddress address) const {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(file_->code().elf(), i, &segment) != nullptr; ++i) {
    const uint64_t distance = address.value - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && distance < segment.p_filesz) {
      return segment.p_offset + distance;
    }
  }
  return std::nullopt;
}

std::vector<std::string> Program::dynamic_strings(int64_t tag) const {
  const std::string_view table = file_->code().section(".dynamic");
  const std::string_view strings = file_->code().section(".dynstr");
  std::vector<std::string> found;
  const size_t word = word_size();
  for (size_t at = 0; at + 2 * word <= table.size(); at += 2 * word) {
    const uint64_t value = linux::number_at(table, at + word, word);
    if (linux::number_at(table, at, word) != tag || value >= strings.size()) continue;
    found.emplace_back(linux::text_at(strings, value, SIZE_MAX));
  }
  return found;
}

std::string Program::interpreter() const {
  return std::string(linux::text_at(file_->code().section(".interp"), 0, SIZE_MAX));
}

const DebugInfo& Program::debug_info(const std::string& purpose) {
  if (debug_info_) return *debug_info_;
  if (!file_->has_debug_info()) {
    throw Unreadable(Reason::NoDebugInfo,
                     fmt::format("{} needs debug information, and {} has none", purpose, path_),
                     {kWhereDebugInfoIs});
  }
  auto info = std::make_unique<DebugInfo>(*file_);
  find_shared_dwarf(*info, purpose);
  debug_info_ = std::move(info);
  return *debug_info_;
}

// dwz moves what the files of one package have in common to another.
void Program::find_shared_dwarf(const DebugInfo& info, const std::string& purpose) {
  const char* name = nullptr;
  const void* bytes = nullptr;
  const ssize_t size = dwelf_dwarf_gnu_debugaltlink(info.dwarf(), &name, &bytes);
  if (size <= 0) return;
  const std::span id(static_cast<const uint8_t*>(bytes), size);
  const std::string build_id = fmt::format("{:02x}", fmt::join(id, ""));
  const std::string beside = copy_.debug.substr(0, copy_.debug.rfind('/') + 1) + name;
  const std::string& path = files_.find(name, build_id, *name == '/' ? name : beside).debug;
  shared_file_ = with_sections_unpacked(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)), path);
  if (shared_file_) shared_dwarf_.reset(dwarf_begin(shared_file_.get(), DWARF_C_READ));
  if (shared_dwarf_) return dwarf_setalt(info.dwarf(), shared_dwarf_.get());
  throw Unreadable(
      Reason::NoDebugInfo,
      fmt::format("{} needs {}, where {} has part of its debug information", purpose, name, path_),
      {"put that file in the --sysroot folder"});
}

Scope Program::scope(LinkAddress entry, std::string_view symbol) {
  const std::string_view function = SymbolName(symbol).function;
  const std::string shown = without_signature(demangle(function));
  const DebugInfo& info = debug_info("reading the variables of " + shown);
  const std::optional<Dwarf_Die> die = info.function_at(entry, function);
  if (!die) {
    throw not_defined(fmt::format("{} has no variables: {} does not describe it", shown, path_),
                      {"it may be written in assembler, or compiled without -g",
                       "int_arg(), pointer_arg() and returnval() need no debug information"});
  }
  return {info, die->addr, entry, shown + std::string(symbol.substr(function.size()))};
}

Type Program::type(std::string_view name, const Scope* near) {
  const DebugInfo& info = debug_info(fmt::format("the type '{}'", name));
  std::optional<Dwarf_Die> unit;
  if (near != nullptr && near->info_ == &info) unit = unit_of(info.entry(near->die_));
  return look_up_type(info, name, "", unit);
}

Value Program::global(std::string_view name) {
  return find_global(debug_info(fmt::format("the variable '{}'", name)), name);
}

}  // namespace boardtap::symbols
