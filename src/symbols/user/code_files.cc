#include "symbols/user/code_files.h"

#include <fcntl.h>
#include <gelf.h>

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "arch/host/code.h"
#include "arch/host/cpu.h"
#include "base/failure.h"
#include "base/file.h"

namespace boardtap::symbols {
namespace {

using arch::stub::Range;

class File {
 public:
  explicit File(const std::string& path) : fd_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    elf_version(EV_CURRENT);
    if (fd_) elf_.reset(elf_begin(fd_.get(), ELF_C_READ_MMAP, nullptr));
    if (gelf_getehdr(get(), &header_) == nullptr || header_.e_ident[EI_DATA] != ELFDATA2LSB ||
        arch::architecture_of_elf(header_.e_machine) == nullptr) {
      throw Failure(path + " is not a little-endian ARM program or library");
    }
  }

  const GElf_Ehdr& header() const { return header_; }
  const arch::HostTraits& traits() const {
    return arch::host_traits(*arch::architecture_of_elf(header_.e_machine));
  }
  Elf* get() const { return elf_.get(); }

  // The linker writes a PLT in ARM code.
  void add_sections(std::vector<Range>& not_thumb) const {
    size_t names = 0;
    elf_getshdrstrndx(get(), &names);
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(get(), section)) != nullptr;) {
      const Elf32_Shdr* header = elf32_getshdr(section);
      if (header == nullptr || (header->sh_flags & SHF_ALLOC) == 0) continue;
      const char* name = elf_strptr(get(), names, header->sh_name);
      if ((header->sh_flags & (SHF_EXECINSTR | SHF_WRITE)) == 0 ||
          (name != nullptr && std::string_view(name).ends_with("plt"))) {
        not_thumb.push_back({header->sh_addr, header->sh_addr + header->sh_size});
      }
    }
  }

  void add_symbols(std::vector<arch::stub::Function>& functions,
                   std::vector<Range>& not_thumb) const {
    // $a, $d and $t start ARM code, data and Thumb code.
    std::map<uint32_t, bool> is_thumb;
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(get(), section)) != nullptr;) {
      GElf_Shdr copy;
      const GElf_Shdr* header = gelf_getshdr(section, &copy);
      if (header == nullptr || (header->sh_type != SHT_SYMTAB && header->sh_type != SHT_DYNSYM)) {
        continue;
      }
      Elf_Data* data = elf_getdata(section, nullptr);
      GElf_Sym symbol;
      for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; i++) {
        const int type = GELF_ST_TYPE(symbol.st_info);
        const char* name = elf_strptr(get(), header->sh_link, symbol.st_name);
        const Elf32_Shdr* home = elf32_getshdr(elf_getscn(get(), symbol.st_shndx));
        if (type == STT_NOTYPE && name != nullptr && name[0] == '$' && home != nullptr &&
            (home->sh_flags & SHF_EXECINSTR) != 0) {
          is_thumb[static_cast<uint32_t>(symbol.st_value) & ~1U] |= name[1] == 't';
        }
        // Stripping may have left only some of those.
        if (type == STT_FUNC && symbol.st_value % 2 == 1) {
          is_thumb[static_cast<uint32_t>(symbol.st_value) - 1] = true;
        }
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF) continue;
        functions.push_back({name != nullptr ? name : "", static_cast<uint32_t>(symbol.st_value),
                             static_cast<uint32_t>(symbol.st_size), header->sh_type == SHT_DYNSYM});
      }
    }
    std::optional<uint32_t> start;
    for (const auto& [address, thumb] : is_thumb) {
      if (start) not_thumb.push_back({*start, address});
      start = thumb ? std::nullopt : std::optional(address);
    }
  }

  std::map<uint32_t, std::string> imports() const {
    std::map<uint32_t, std::string> names;
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(get(), section)) != nullptr;) {
      const Elf32_Shdr* header = elf32_getshdr(section);
      if (header == nullptr || header->sh_type != SHT_REL) continue;
      Elf_Scn* table = elf_getscn(get(), header->sh_link);
      const Elf32_Shdr* table_header = elf32_getshdr(table);
      Elf_Data* data = elf_getdata(section, nullptr);
      GElf_Rel slot;
      for (int i = 0; table_header != nullptr && gelf_getrel(data, i, &slot) != nullptr; i++) {
        GElf_Sym symbol;
        if (!traits().is_relocation(GELF_R_TYPE(slot.r_info),
                                    arch::RelocationType::Kind::JumpSlot) ||
            gelf_getsym(elf_getdata(table, nullptr), static_cast<int>(GELF_R_SYM(slot.r_info)),
                        &symbol) == nullptr) {
          continue;
        }
        if (const char* name = elf_strptr(get(), table_header->sh_link, symbol.st_name)) {
          names.emplace(slot.r_offset, name);
        }
      }
    }
    return names;
  }

 private:
  Fd fd_;
  GElf_Ehdr header_{};
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
};

}  // namespace

PatchableFile read_patchable(const std::string& code_path, const std::string& debug_path,
                             const std::string& machine) {
  const File file(code_path);
  std::vector<arch::stub::Segment> segments;
  bool needs_libraries = false;
  bool is_library = file.header().e_type == ET_DYN;
  bool has_own_name = false;
  Range exidx;
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(file.get(), i, &header) != nullptr; i++) {
    if (header.p_type == PT_INTERP) is_library = false;
    if (header.p_type != PT_NULL && header.p_type == file.traits().unwind_segment) {
      exidx = {static_cast<uint32_t>(header.p_vaddr),
               static_cast<uint32_t>(header.p_vaddr + header.p_filesz)};
    }
    if ((header.p_type != PT_LOAD && header.p_type != PT_DYNAMIC) || header.p_filesz == 0) continue;
    Elf_Data* data =
        elf_getdata_rawchunk(file.get(), static_cast<int64_t>(header.p_offset), header.p_filesz,
                             header.p_type == PT_LOAD ? ELF_T_BYTE : ELF_T_DYN);
    if (data == nullptr) throw Failure(code_path + " is cut short");
    if (header.p_vaddr + header.p_filesz > UINT32_MAX) {
      throw Failure(code_path + " is linked at an address that is too high for a stub");
    }
    if (header.p_type == PT_LOAD) {
      segments.push_back({static_cast<uint32_t>(header.p_vaddr),
                          static_cast<uint32_t>(header.p_offset), (header.p_flags & PF_X) != 0,
                          std::string(static_cast<const char*>(data->d_buf), data->d_size)});
    }
    GElf_Dyn entry;
    for (int k = 0; header.p_type == PT_DYNAMIC && gelf_getdyn(data, k, &entry) != nullptr; k++) {
      needs_libraries |= entry.d_tag == DT_NEEDED;
      has_own_name |= entry.d_tag == DT_SONAME;
      if (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE) != 0) is_library = false;
    }
  }
  if (segments.empty()) throw Failure(code_path + " has no code");
  std::vector<arch::stub::Function> functions;
  std::vector<Range> not_thumb;
  file.add_symbols(functions, not_thumb);
  if (!debug_path.empty() && debug_path != code_path)
    File(debug_path).add_symbols(functions, not_thumb);
  file.add_sections(not_thumb);
  const arch::CodeTraits& traits =
      arch::code_traits(arch::architecture_of_elf(file.header().e_machine)->cpu);
  return {traits.open_for_stubs({std::move(segments), std::move(functions), std::move(not_thumb),
                                 exidx, file.imports(), machine}),
          is_library || has_own_name, needs_libraries};
}

}  // namespace boardtap::symbols
