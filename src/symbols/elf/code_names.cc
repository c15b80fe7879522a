#include "symbols/elf/code_names.h"

#include <cxxabi.h>
#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <unordered_map>

#include "base/failure.h"
#include "symbols/dwarf/source_map.h"
#include "symbols/elf/mapped_elf.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/kernel/module_file.h"

namespace boardtap::symbols {
namespace {

constexpr uint64_t kMaxStartTime = 128;
constexpr GElf_Versym kOldVersion = 0x8000;

MappedElf open_elf(const std::string& path) {
  constexpr const char* kDamaged = " is not an ELF file, or is damaged";
  MappedElf file(open_regular(path, kDamaged), path);
  if (file.sections.empty()) throw Failure(path + kDamaged);
  return file;
}

TextOffset offset_of(uint64_t address) { return {static_cast<int64_t>(address)}; }

}  // namespace

struct CodeNames::State {
  MappedElf code;
  MappedElf debug;
  std::string dwarf_path;
  std::optional<SymbolTable> table;
  std::vector<std::pair<uint64_t, size_t>> marks;  // An index into kinds(), or its size for data.
  bool are_marks_sorted = false;
  std::unordered_map<std::string_view, std::optional<uint64_t>> by_name;
  std::optional<SourceMap> source;

  const MappedElf& either() const { return code.is_elf() ? code : debug; }
  const MappedElf& with_dwarf() const { return debug.has_dwarf() ? debug : code; }

  const arch::Architecture* cpu() const {
    return arch::architecture_of_elf(either().header.e_machine);
  }
  std::span<const arch::CodeKind> kinds() const {
    return cpu() != nullptr ? arch::host_traits(*cpu()).code_kinds
                            : std::span<const arch::CodeKind>();
  }

  void link_module(const std::string& code_path, const std::string& debug_path) {
    const arch::Architecture& module_cpu =
        arch::traits(cpu() != nullptr ? cpu()->cpu : arch::Cpu::Other);
    const ModuleFile described(debug_path.empty() ? code_path : debug_path, module_cpu);
    const ModuleFile running(code_path.empty() ? debug_path : code_path, module_cpu);
    const auto anywhere = [](const std::string&) { return std::optional<uint64_t>(); };
    const auto module =
        make_image(described.path(), module_cpu, described.link(running, anywhere), {});
    code = MappedElf(Fd(::fcntl(module->mapped().file.get(), F_DUPFD_CLOEXEC, 0)));
    debug = {};
  }

  void add_symbols(const MappedElf& file, const ElfSection& section, std::vector<Symbol>& all) {
    Elf_Data* entries = section.data();
    const ElfSection* versions =
        section.sh_type == SHT_DYNSYM ? file.of_type(SHT_GNU_versym) : nullptr;
    Elf_Data* version_data = versions != nullptr ? versions->data() : nullptr;
    const bool is_kernel = file.named("__param") != nullptr;
    const std::span<const arch::CodeKind> known = kinds();
    GElf_Sym entry;
    for (int i = 1; gelf_getsym(entries, i, &entry) != nullptr; ++i) {
      const char* text = elf_strptr(file.get(), section.sh_link, entry.st_name);
      const int type = GELF_ST_TYPE(entry.st_info);
      const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
      if (text == nullptr || *text == '\0' || entry.st_shndx >= file.sections.size() ||
          !file.sections[entry.st_shndx].is_code() || (!is_function && type != STT_NOTYPE)) {
        continue;
      }
      const std::string_view name = text;
      for (size_t k = 0; k <= known.size(); k++) {
        if (name.starts_with((k < known.size() ? known[k] : arch::kDataKind).mapping_symbol))
          marks.emplace_back(entry.st_value, k);
      }
      if (is_marker(name)) continue;
      const size_t version_at = name.find('@');
      GElf_Versym version = 0;
      gelf_getversym(version_data, i, &version);
      // Of a C library's aliases, the weak one is the well-known one, and one of an old version is
      // not: cfree beside free.
      const bool is_old =
          (version & kOldVersion) != 0 || (version_at != name.npos && name.find("@@") == name.npos);
      const int binding = GELF_ST_BIND(entry.st_info);
      const bool is_thumb = known.size() > 1 && is_function && arch::has_thumb_bit(entry.st_value);
      if (is_thumb) entry.st_value = arch::code_address(entry.st_value);
      all.push_back({name.substr(0, version_at), offset_of(entry.st_value), entry.st_size,
                     is_function ? Symbol::Kind::Function : Symbol::Kind::Label,
                     binding != STB_LOCAL && !is_old, is_kernel && binding == STB_WEAK, is_thumb});
    }
  }

  // The C library's _start has no size on 32-bit ARM. It ends where its constants begin.
  void size_entry_point(std::vector<Symbol>& all) const {
    const uint64_t entry = arch::code_address(either().header.e_entry);
    uint64_t size = kMaxStartTime;
    for (const auto& [address, kind] : marks) {
      if (address > entry) size = std::min(size, address - entry);
    }
    for (Symbol& symbol : all) {
      if (symbol.offset == offset_of(entry) && symbol.size == 0 && size < kMaxStartTime) {
        symbol.size = size;
      }
    }
  }

  const SymbolTable& symbols() {
    if (table) return *table;
    std::vector<Symbol> all;
    const MappedElf& full = debug.of_type(SHT_SYMTAB) != nullptr ? debug : code;
    if (const ElfSection* section = full.of_type(SHT_SYMTAB)) {
      add_symbols(full, *section, all);
    } else if (const ElfSection* exported = code.of_type(SHT_DYNSYM)) {
      add_symbols(code, *exported, all);
    }
    size_entry_point(all);
    for (const ElfSection& section : either().sections) {
      if (section.name != ".plt" && section.name != ".iplt") continue;
      all.push_back({section.name, offset_of(section.sh_addr), section.sh_size});
    }
    return table.emplace(std::move(all));
  }
};

CodeNames::CodeNames(const std::string& code_path, const std::string& debug_path)
    : state_(std::make_unique<State>()) {
  if (!code_path.empty()) state_->code = open_elf(code_path);
  if (!debug_path.empty()) state_->debug = open_elf(debug_path);
  state_->dwarf_path = state_->debug.has_dwarf() ? debug_path : code_path;
  if (state_->either().header.e_type == ET_REL) state_->link_module(code_path, debug_path);
}

CodeNames::CodeNames(CodeNames&&) noexcept = default;
CodeNames::~CodeNames() = default;

bool CodeNames::has_code() const {
  return std::ranges::any_of(state_->either().sections, [](const ElfSection& each) {
    return each.is_code() && each.sh_type != SHT_NOBITS;
  });
}

bool CodeNames::has_symbol_table() const {
  return state_->debug.of_type(SHT_SYMTAB) != nullptr ||
         state_->code.of_type(SHT_SYMTAB) != nullptr;
}

bool CodeNames::has_debug_info() const { return state_->with_dwarf().has_dwarf(); }

std::optional<CodeSymbol> CodeNames::symbol_at(uint64_t address) const {
  const Symbol* symbol = state_->symbols().containing(offset_of(address));
  if (symbol == nullptr) return std::nullopt;
  return CodeSymbol{static_cast<uint64_t>(symbol->offset.bytes), symbol->size,
                    std::string(symbol->name)};
}

std::vector<SourceFrame> CodeNames::frames_at(uint64_t address) const {
  const std::optional<CodeSymbol> symbol = symbol_at(address);
  std::vector<SourceFrame> frames(1);
  if (has_debug_info()) {
    if (!state_->source) state_->source.emplace(state_->with_dwarf().get(), state_->dwarf_path);
    frames = state_->source->frames_at(address, symbol ? symbol->address : 0);
  }
  if (symbol) frames.back().function = demangle(symbol->name);
  return frames;
}

std::optional<uint64_t> CodeNames::address_of(std::string_view symbol) const {
  auto& by_name = state_->by_name;
  if (by_name.empty()) {
    for (const Symbol& each : state_->symbols().all()) {
      const auto address = static_cast<uint64_t>(each.offset.bytes);
      std::optional<uint64_t>& known = by_name.try_emplace(each.name, address).first->second;
      if (known != address) known.reset();
    }
  }
  const auto found = by_name.find(symbol);
  return found != by_name.end() ? found->second : std::nullopt;
}

std::string_view CodeNames::code_at(uint64_t address) const {
  for (const MappedElf* file : {&state_->code, &state_->debug}) {
    for (const ElfSection& section : file->sections) {
      const uint64_t into = address - section.sh_addr;
      if (!section.is_code() || into >= section.sh_size) continue;
      if (into < section.bytes().size()) return section.bytes().substr(into);
    }
  }
  return {};
}

const arch::CodeKind* CodeNames::kind_at(uint64_t address) const {
  const std::span<const arch::CodeKind> kinds = state_->kinds();
  if (kinds.empty()) return nullptr;
  const Symbol* symbol = state_->symbols().containing(offset_of(address));
  auto& marks = state_->marks;
  if (!std::exchange(state_->are_marks_sorted, true)) std::ranges::sort(marks);
  const auto next =
      std::ranges::partition_point(marks, [&](const auto& mark) { return mark.first <= address; });
  if (next != marks.begin() &&
      (symbol == nullptr || offset_of(std::prev(next)->first) >= symbol->offset)) {
    return std::prev(next)->second < kinds.size() ? &kinds[std::prev(next)->second]
                                                  : &arch::kDataKind;
  }
  if (kinds.size() == 1) return &kinds[0];
  return symbol != nullptr ? &kinds[symbol->is_thumb ? 1 : 0] : nullptr;
}

std::string demangle(std::string_view symbol) {
  std::string name(symbol);
  if (!symbol.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

}  // namespace boardtap::symbols
