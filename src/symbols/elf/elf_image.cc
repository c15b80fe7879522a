#include "symbols/elf/elf_image.h"

#include <elfutils/libdwelf.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/failure.h"
#include "linux/event_format.h"
#include "symbols/elf/image_kind.h"
#include "symbols/elf/zstd_sections.h"

namespace boardtap::symbols {
namespace {

constexpr size_t kSignatureBytes = 1024;
constexpr size_t kMaxBannerLength = 512;
constexpr std::string_view kBannerStart = "Linux version ";

Failure truncated(const std::string& path, uint64_t size) {
  return Failure(fmt::format("{} is truncated: it ends after {} bytes", path, size),
                 {"copy or download it again"});
}

Failure damaged(const std::string& path) {
  return Failure(fmt::format("{} is damaged: its ELF headers cannot be read", path),
                 {"copy or download it again"});
}

// libelf shows a file that has lost its section headers as one with no sections.
template <class Header>
bool holds_section_headers(std::string_view start, uint64_t file_size) {
  Header header;
  if (start.size() < sizeof header) return false;
  std::memcpy(&header, start.data(), sizeof header);
  return header.e_shoff <= file_size &&
         uint64_t{header.e_shnum} * header.e_shentsize <= file_size - header.e_shoff;
}

}  // namespace

ElfImage::ElfImage(std::string path, Fd file, TextOffset origin)
    : ElfImage(std::move(path), std::move(file), origin, "") {}

std::unique_ptr<ElfImage> ElfImage::of_program(const std::string& name, const std::string& code,
                                               const std::string& debug) {
  std::unique_ptr<ElfImage> running(new ElfImage(code, {}, {}, name));
  if (debug.empty() || debug == code) return running;
  std::unique_ptr<ElfImage> described(new ElfImage(debug, {}, {}, name));
  described->code_ = std::move(running);
  return described;
}

ElfImage::ElfImage(std::string path, Fd file, TextOffset origin, std::string program)
    : path_(std::move(path)), origin_(origin), program_(std::move(program)) {
  if (!file) file = open_regular(path_);
  const std::string start = value_or_throw(read_all(file.get(), kSignatureBytes));
  file = with_sections_unpacked(std::move(file), path_);
  struct stat status {};
  if (fstat(file.get(), &status) != 0) throw Failure(system_error("cannot read " + path_));
  map(std::move(file), start, static_cast<uint64_t>(status.st_size));
}

void ElfImage::map(Fd file, std::string_view start, uint64_t file_size) {
  if (!start.starts_with(ELFMAG)) refuse_image(path_, start);
  if (start.size() < EI_NIDENT) throw truncated(path_, file_size);
  if (start[EI_DATA] == ELFDATA2MSB) {
    throw Failure(fmt::format("{} is big-endian", path_),
                  {"boardtap probes little-endian arm and arm64 kernels"});
  }
  const bool is_64_bit = start[EI_CLASS] == ELFCLASS64;
  if (!(is_64_bit ? holds_section_headers<Elf64_Ehdr>(start, file_size)
                  : holds_section_headers<Elf32_Ehdr>(start, file_size))) {
    throw truncated(path_, file_size);
  }

  elf_ = MappedElf(std::move(file));
  const GElf_Ehdr& header = elf_.header;
  if (!elf_.is_elf()) throw damaged(path_);
  cpu_ = arch::architecture_of_elf(header.e_machine);
  if (cpu_ == nullptr || cpu_->word_size != (is_64_bit ? sizeof(Elf64_Addr) : sizeof(Elf32_Addr))) {
    const char* machine = dwelf_elf_e_machine_string(header.e_machine);
    throw Failure(
        fmt::format("{} is built for {}, not for arm or arm64", is_program() ? program_ : path_,
                    machine != nullptr ? machine : "an unknown CPU"),
        {is_program() ? "build it with the board's cross compiler"
                      : "give -r the vmlinux of the board's kernel, not this machine's"});
  }
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) {
    if (is_program()) throw Failure(program_ + " is not a program or a shared library");
    throw Failure(
        fmt::format("{} is a module, an object file or a core dump, not a vmlinux", path_),
        {kWhereVmlinuxIs});
  }

  if (elf_.sections.empty()) throw damaged(path_);
  for (const ElfSection& each : elf_.sections) {
    if (each.sh_type != SHT_NOBITS &&
        (each.sh_offset > file_size || each.sh_size > file_size - each.sh_offset)) {
      throw truncated(path_, file_size);
    }
  }
  if (!section(".piggydata").empty()) {
    throw Failure(fmt::format("{} is the decompressor of a zImage, not the kernel", path_),
                  {kWhereVmlinuxIs});
  }
}

std::optional<AddressRange> ElfImage::section_range(std::string_view name) const {
  const ElfSection* found = elf_.named(name);
  if (found == nullptr) return std::nullopt;
  return AddressRange{found->sh_addr, found->sh_addr + found->sh_size};
}

std::string_view ElfImage::section(std::string_view name) const {
  const ElfSection* found = elf_.named(name);
  return found != nullptr ? found->bytes() : std::string_view();
}

std::string_view ElfImage::bytes_at(LinkAddress address) const {
  if (code_) return code_->bytes_at(address);
  for (const ElfSection& candidate : elf_.sections) {
    if ((candidate.sh_flags & SHF_ALLOC) == 0 || address.value < candidate.sh_addr) continue;
    const std::string_view bytes = candidate.raw_bytes();
    const uint64_t offset = address.value - candidate.sh_addr;
    if (offset < bytes.size()) return bytes.substr(offset);
  }
  return {};
}

std::string ElfImage::banner() const {
  std::string_view bytes;
  if (!has_symbols()) {
    bytes = section(".rodata");
    bytes.remove_prefix(std::min(bytes.size(), bytes.find(kBannerStart)));
  } else if (const Symbol* symbol = symbols().find("linux_banner")) {
    bytes = bytes_at(address_of(symbol->offset));
  }
  if (!bytes.starts_with(kBannerStart)) return "";
  bytes = bytes.substr(0, kMaxBannerLength);
  return {bytes.begin(), std::ranges::find_if(bytes, [](char c) { return c < ' ' || c > '~'; })};
}

std::string ElfImage::release() const {
  std::string text = banner();
  text.erase(0, kBannerStart.size());
  return text.substr(0, text.find(' '));
}

const SymbolTable& ElfImage::symbols() const {
  if (!symbols_) read_symbols();
  return *symbols_;  // NOLINT(bugprone-unchecked-optional-access)
}

const std::vector<Symbol>& ElfImage::indirect_functions() const {
  symbols();
  return indirect_functions_;
}

const std::map<uint64_t, std::string_view>& ElfImage::got() const {
  if (code_) return code_->got();
  if (got_) return *got_;
  auto& slots = got_.emplace();
  const ElfSection* table = elf_.of_type(SHT_DYNSYM);
  if (table == nullptr) return slots;
  const std::string_view names = section(".dynstr");
  using Kind = arch::RelocationType::Kind;
  for (const ElfSection& each : elf_.sections) {
    for (const GElf_Rela& entry : each.relocations()) {
      const uint64_t type = GELF_R_TYPE(entry.r_info);
      GElf_Sym symbol;
      if ((traits().is_relocation(type, Kind::GotSlot) ||
           traits().is_relocation(type, Kind::JumpSlot)) &&
          gelf_getsym(table->data(), static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol) !=
              nullptr) {
        slots[entry.r_offset] = linux::text_at(names, symbol.st_name, SIZE_MAX);
      }
    }
  }
  return slots;
}

void ElfImage::read_symbols() const {
  const ElfImage& file = elf_.of_type(SHT_SYMTAB) != nullptr ? *this : code();
  const std::vector<ElfSection>& sections = file.elf_.sections;
  const ElfSection* table = file.elf_.of_type(SHT_SYMTAB);
  std::string_view versions;
  if (table == nullptr && is_program()) {
    table = file.elf_.of_type(SHT_DYNSYM);
    versions = file.section(".gnu.version");
    if (table == nullptr) {
      symbols_.emplace(std::vector<Symbol>());
      return;
    }
  }
  if (table == nullptr || table->sh_link >= sections.size()) throw damaged(path_);
  const std::string_view names = sections[table->sh_link].raw_bytes();
  Elf_Data* data = table->data();

  std::vector<Symbol> symbols;
  std::optional<uint64_t> text_start = is_program() ? std::optional(0) : std::nullopt;
  GElf_Sym entry;
  for (int i = 0; gelf_getsym(data, i, &entry) != nullptr; ++i) {
    const std::string_view name = linux::text_at(names, entry.st_name, SIZE_MAX);
    if (entry.st_shndx >= sections.size() || name.empty() || is_marker(name)) continue;
    const uint64_t flags = sections[entry.st_shndx].sh_flags;
    const int type = GELF_ST_TYPE(entry.st_info);
    if ((flags & SHF_ALLOC) == 0 || type == STT_TLS) continue;

    Symbol symbol{.name = name, .size = entry.st_size, .kind = Symbol::Kind::Data};
    symbol.is_global = GELF_ST_BIND(entry.st_info) != STB_LOCAL;
    symbol.is_weak = GELF_ST_BIND(entry.st_info) == STB_WEAK;
    if (is_program()) {
      // A library's weak names are its well-known ones. Those to avoid are of old versions.
      const size_t flag = size_t{2} * i + 1;
      symbol.name = name.substr(0, name.find('@'));
      symbol.is_weak = flag < versions.size() ? (versions[flag] & 0x80) != 0
                                              : symbol.name != name && name.find("@@") == name.npos;
    }
    if (type == STT_FUNC || type == STT_GNU_IFUNC) {
      symbol.kind = Symbol::Kind::Function;
      symbol.is_thumb = arch::has_thumb_bit(entry.st_value);
      entry.st_value = arch::code_address(entry.st_value);
    } else if (type == STT_NOTYPE && (flags & SHF_EXECINSTR) != 0) {
      symbol.kind = Symbol::Kind::Label;
    }
    symbol.offset = {static_cast<int64_t>(entry.st_value)};
    if (name == "_stext" && !is_program()) text_start = entry.st_value - origin_.bytes;
    (type == STT_GNU_IFUNC ? indirect_functions_ : symbols).push_back(symbol);
  }
  if (!text_start) {
    throw Failure(fmt::format("{} is not a Linux kernel: it has no symbol _stext", path_),
                  {kWhereVmlinuxIs});
  }
  text_start_ = {*text_start};
  for (Symbol& symbol : symbols) {
    symbol.offset = {static_cast<int64_t>(symbol.offset.bytes - *text_start)};
  }
  symbols_.emplace(std::move(symbols));
}

TextOffset ElfImage::offset_of(LinkAddress address) const {
  symbols();
  return {static_cast<int64_t>(address.value - text_start_.value)};
}

LinkAddress ElfImage::address_of(TextOffset offset) const {
  symbols();
  return {text_start_.value + offset.bytes};
}

std::vector<uint64_t> ElfImage::words_at(LinkAddress address, size_t count) const {
  const std::string_view bytes = bytes_at(address);
  std::vector<uint64_t> words(std::min<size_t>(count, bytes.size() / cpu_->word_size));
  for (size_t i = 0; i < words.size(); ++i) {
    std::memcpy(&words[i], &bytes[i * cpu_->word_size], cpu_->word_size);
  }
  relocate(address, words);
  return words;
}

std::vector<TextOffset> ElfImage::code_table(std::string_view start, std::string_view stop) const {
  const Symbol* first = symbols().find(start);
  const Symbol* last = symbols().find(stop);
  if (first == nullptr || last == nullptr || last->offset < first->offset) return {};
  const LinkAddress table = address_of(first->offset);
  const std::vector<uint64_t> words =
      words_at(table, (address_of(last->offset).value - table.value) / cpu_->word_size);
  std::vector<TextOffset> offsets;
  for (const uint64_t word : words) {
    if (word != 0) offsets.push_back(offset_of({arch::code_address(word)}));
  }
  std::ranges::sort(offsets);
  return offsets;
}

std::vector<TextOffset> ElfImage::absolute_table(const std::string& section) const {
  if (!cpu_->kernel.has_absolute_tables) return {};
  return code_table("__start_" + section, "__stop_" + section);
}

// Where relocations have addends, a relocatable file is linked with zeros in place of its pointers.
void ElfImage::relocate(LinkAddress table, std::vector<uint64_t>& words) const {
  const std::string_view relocations = section(".rela.dyn");
  for (size_t i = 0; i < relocations.size() / sizeof(Elf64_Rela); ++i) {
    Elf64_Rela relocation;
    std::memcpy(&relocation, &relocations[i * sizeof relocation], sizeof relocation);
    const uint64_t index = (relocation.r_offset - table.value) / sizeof(uint64_t);
    if (index < words.size() && traits().is_relocation(ELF64_R_TYPE(relocation.r_info),
                                                       arch::RelocationType::Kind::LoadBias)) {
      words[index] = relocation.r_addend;
    }
  }
}

}  // namespace boardtap::symbols
