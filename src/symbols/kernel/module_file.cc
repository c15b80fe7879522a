#include "symbols/kernel/module_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "base/failure.h"
#include "symbols/elf/zstd_sections.h"

namespace boardtap::symbols {
namespace {

constexpr size_t kMaxModuleSize = size_t{1} << 30;
// So that an address just outside an object is still nearest to the object's own section.
constexpr uint64_t kGap = 1 << 16;

Failure damaged(const std::string& path) {
  return Failure(fmt::format("{} is damaged or cut short", path), {"copy or download it again"});
}

// In the order of the image.
enum class Region : uint8_t { Code, InitCode, InitData, PerCpu, Data, Debug, Dropped };

// The older way to compress DWARF renames its sections. The image has them unpacked.
bool is_zdebug(const ElfSection& section) { return section.name.starts_with(".zdebug_"); }
std::string name_in_image(const ElfSection& section) {
  return is_zdebug(section) ? std::string(section.name).erase(1, 1) : std::string(section.name);
}

Region region_of(const ElfSection& section) {
  const uint64_t flags = section.sh_flags;
  if (section.name.starts_with(".debug_") || is_zdebug(section)) return Region::Debug;
  if ((flags & SHF_ALLOC) == 0 || section.sh_size == 0) return Region::Dropped;
  const bool is_code = (flags & SHF_EXECINSTR) != 0;
  if (section.name.starts_with(".init")) return is_code ? Region::InitCode : Region::InitData;
  if (section.name.starts_with(".data..percpu")) return Region::PerCpu;
  return is_code ? Region::Code : Region::Data;
}

// What the kernel's own linker script calls the two ends of a region or a table.
struct Bounds {
  const char* start;
  const char* end;
};
const std::map<Region, Bounds> kRegionBounds{
    {Region::Code, {"_stext", "_etext"}},
    {Region::InitCode, {"_sinittext", "_einittext"}},
    {Region::InitData, {"__init_begin", "__init_end"}},
    {Region::PerCpu, {"__per_cpu_start", "__per_cpu_end"}},
};
const std::map<std::string, Bounds> kSectionBounds{
    {"__ex_table", {"__start___ex_table", "__stop___ex_table"}},
    {"__jump_table", {"__start___jump_table", "__stop___jump_table"}},
    {"_kprobe_blacklist", {"__start_kprobe_blacklist", "__stop_kprobe_blacklist"}},
    {".kprobes.text", {"__kprobes_text_start", "__kprobes_text_end"}},
    {".noinstr.text", {"__noinstr_text_start", "__noinstr_text_end"}},
};

class Linker {
 public:
  // It reads the sections' headers anew, since fill() changes those that it decompresses.
  Linker(const MappedElf& elf, const std::string& path, ImageParts& parts)
      : elf_(elf.get()),
        path_(path),
        parts_(parts),
        sections_(sections_of(elf_)),
        traits_(arch::host_traits(*arch::architecture_of_elf(elf.header.e_machine))) {
    const ElfSection* table = elf.of_type(SHT_SYMTAB);
    if (table == nullptr) throw Failure(path + " is stripped: it has no symbols");
    symbols_ = table->data();
    names_ = table->sh_link;
  }

  void lay_out(const ModuleFile::CodePlace& place) {
    uint64_t end = kImageStart;
    for (const Region region : {Region::Code, Region::InitCode, Region::InitData, Region::PerCpu,
                                Region::Data, Region::Debug}) {
      const uint64_t start = end;
      const size_t first = parts_.sections.size();
      for (const ElfSection& section : sections_) {
        if (region_of(section) != region) continue;
        const std::string name = name_in_image(section);
        if (region == Region::Debug) {
          parts_.sections.push_back({name});
          continue;
        }
        if (section.sh_size > kMaxModuleSize || end > UINT32_MAX / 2) throw damaged(path_);
        const std::optional<uint64_t> known = region == Region::Code ? place(name) : std::nullopt;
        const uint64_t address = known ? kImageStart + *known : (end / kGap + 2) * kGap;
        parts_.sections.push_back(
            {name, "", section.sh_flags & (SHF_ALLOC | SHF_EXECINSTR), address, section.sh_size});
        end = std::max(end, address + section.sh_size);
        mark(kSectionBounds, name, address, address + section.sh_size);
      }
      if (region == Region::Code || parts_.sections.size() > first) {
        mark(kRegionBounds, region, start, end);
      }
    }
  }

  // Takes the bytes of each section that has none yet.
  void fill() {
    const std::vector<ImageParts::Section*> laid = laid_sections();
    std::vector<bool> is_filled(sections_.size());
    for (size_t i = 1; i < sections_.size(); ++i) {
      const ElfSection& section = sections_[i];
      if (laid[i] == nullptr || !laid[i]->bytes.empty() || section.sh_type == SHT_NOBITS) {
        continue;
      }
      if (is_zdebug(section) && section.bytes().starts_with("ZLIB")
              ? elf_compress_gnu(section.handle, 0, 0) < 0
              : (section.sh_flags & SHF_COMPRESSED) != 0 &&
                    elf_compress(section.handle, 0, 0) < 0) {
        throw Failure(fmt::format("cannot unpack {} in {}", section.name, path_),
                      {"'objcopy --decompress-debug-sections' unpacks it"});
      }
      if (section.data() == nullptr) throw damaged(path_);
      if (section.bytes().data() == nullptr) continue;
      laid[i]->bytes = section.bytes();
      is_filled[i] = true;
    }
    for (const ElfSection& section : sections_) {
      if ((section.sh_type == SHT_REL || section.sh_type == SHT_RELA) &&
          section.sh_info < sections_.size() && is_filled[section.sh_info]) {
        relocate(section, *laid[section.sh_info], laid);
      }
    }
  }

  void add_symbols() {
    const std::vector<ImageParts::Section*> laid = laid_sections();
    GElf_Sym symbol;
    for (int i = 1; gelf_getsym(symbols_, i, &symbol) != nullptr; ++i) {
      const char* name = elf_strptr(elf_, names_, symbol.st_name);
      const ImageParts::Section* home =
          symbol.st_shndx < laid.size() ? laid[symbol.st_shndx] : nullptr;
      if (name == nullptr || home == nullptr || home->address == 0) continue;
      parts_.symbols.push_back({name, static_cast<size_t>(home - parts_.sections.data()),
                                home->address + symbol.st_value, symbol.st_size, symbol.st_info});
    }
  }

 private:
  template <class Key>
  void mark(const std::map<Key, Bounds>& table, const Key& key, uint64_t start, uint64_t end) {
    const auto found = table.find(key);
    if (found == table.end()) return;
    parts_.symbols.push_back({found->second.start, 0, start});
    parts_.symbols.push_back({found->second.end, 0, end});
  }

  // By this file's own numbers. A stripped file and its debug file agree only on names.
  std::vector<ImageParts::Section*> laid_sections() const {
    std::multimap<std::string_view, ImageParts::Section*> unclaimed;
    for (ImageParts::Section& each : parts_.sections) unclaimed.emplace(each.name, &each);
    std::vector<ImageParts::Section*> laid;
    for (const ElfSection& section : sections_) {
      const std::string name = name_in_image(section);
      const auto found = unclaimed.lower_bound(name);
      const bool has =
          region_of(section) != Region::Dropped && found != unclaimed.end() && found->first == name;
      laid.push_back(has ? found->second : nullptr);
      if (has) unclaimed.erase(found);
    }
    return laid;
  }
  void relocate(const ElfSection& table, ImageParts::Section& target,
                std::span<ImageParts::Section* const> laid) const {
    using Kind = arch::RelocationType::Kind;
    if (table.data() == nullptr) throw damaged(path_);
    for (const GElf_Rela& entry : table.relocations()) {
      // The other types complete instructions, which nothing here runs.
      const arch::RelocationType* patch = traits_.relocation(GELF_R_TYPE(entry.r_info));
      if (patch == nullptr || (patch->kind != Kind::Absolute && patch->kind != Kind::PcRelative))
        continue;
      GElf_Sym symbol;
      if (gelf_getsym(symbols_, static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol) == nullptr ||
          target.bytes.size() < patch->size || entry.r_offset > target.bytes.size() - patch->size) {
        throw damaged(path_);
      }
      const ImageParts::Section* home =
          symbol.st_shndx < laid.size() ? laid[symbol.st_shndx] : nullptr;
      uint64_t value = entry.r_addend;
      if (table.sh_type == SHT_REL) std::memcpy(&value, &target.bytes[entry.r_offset], patch->size);
      // What is outside the module gets address 0, which stands for none.
      value = home != nullptr ? value + home->address + symbol.st_value : 0;
      if (patch->kind == Kind::PcRelative) value -= target.address + entry.r_offset;
      std::memcpy(&target.bytes[entry.r_offset], &value, patch->size);
    }
  }

  Elf* elf_;
  const std::string& path_;
  ImageParts& parts_;
  std::vector<ElfSection> sections_;
  const arch::HostTraits& traits_;
  Elf_Data* symbols_ = nullptr;
  size_t names_ = 0;
};

}  // namespace

ModuleFile::ModuleFile(std::string path, const arch::Architecture& cpu) : path_(std::move(path)) {
  Fd file = open_regular(path_);
  // libdw unpacks the other formats itself.
  if (path_.ends_with(".zst")) {
    const auto bytes =
        unpack_zstd(value_or_throw(read_all(file.get(), kMaxModuleSize)), kMaxModuleSize);
    if (!bytes) throw damaged(path_);
    file = memory_file(*bytes);
  }
  elf_ = MappedElf(std::move(file), path_);
  const GElf_Ehdr& header = elf_.header;
  if (header.e_type != ET_REL) {
    throw Failure(path_ + " is not a kernel module, or is damaged");
  }
  if (header.e_machine != cpu.elf_machine || header.e_ident[EI_DATA] != ELFDATA2LSB) {
    throw Failure(fmt::format("{} is not built for {}", path_, cpu.name));
  }
  if (elf_.sections.size() <= 1) throw damaged(path_);
}

bool ModuleFile::has_code() const {
  return std::ranges::any_of(elf_.sections, [](const ElfSection& section) {
    return region_of(section) == Region::Code && section.sh_type != SHT_NOBITS;
  });
}

ImageParts ModuleFile::link(const ModuleFile& code, const CodePlace& place) const {
  ImageParts parts;
  Linker linker(elf_, path_, parts);
  linker.lay_out(place);
  linker.fill();
  if (&code != this) Linker(code.elf_, code.path_, parts).fill();
  linker.add_symbols();
  return parts;
}

}  // namespace boardtap::symbols
