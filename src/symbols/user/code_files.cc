#include "symbols/user/code_files.h"

#include <fcntl.h>

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "arch/host/code.h"
#include "arch/host/cpu.h"
#include "base/failure.h"
#include "symbols/elf/mapped_elf.h"

namespace boardtap::symbols {
namespace {

using arch::stub::Range;

MappedElf open_program(const std::string& path) {
  MappedElf file(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
  if (file.header.e_ident[EI_DATA] != ELFDATA2LSB ||
      arch::architecture_of_elf(file.header.e_machine) == nullptr) {
    throw Failure(path + " is not a little-endian ARM program or library");
  }
  return file;
}

// The linker writes a PLT in ARM code.
void add_sections(const MappedElf& file, std::vector<Range>& not_thumb) {
  for (const ElfSection& section : file.sections) {
    if ((section.sh_flags & SHF_ALLOC) == 0) continue;
    if ((section.sh_flags & (SHF_EXECINSTR | SHF_WRITE)) == 0 || section.name.ends_with("plt")) {
      not_thumb.push_back({static_cast<uint32_t>(section.sh_addr),
                           static_cast<uint32_t>(section.sh_addr + section.sh_size)});
    }
  }
}

void add_symbols(const MappedElf& file, std::vector<arch::stub::Function>& functions,
                 std::vector<Range>& not_thumb) {
  const auto& cpu = *arch::architecture_of_elf(file.header.e_machine);
  const auto kinds = arch::host_traits(cpu).code_kinds;  // Their mapping symbols start with $.
  std::map<uint32_t, bool> is_thumb;
  for (const ElfSection& table : file.sections) {
    if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) continue;
    Elf_Data* data = table.data();
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; i++) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      const auto address = static_cast<uint32_t>(symbol.st_value);
      const char* name = elf_strptr(file.get(), table.sh_link, symbol.st_name);
      if (type == STT_NOTYPE && name != nullptr && name[0] == '$' &&
          symbol.st_shndx < file.sections.size() && file.sections[symbol.st_shndx].is_code()) {
        is_thumb[arch::code_address(address)] |=
            kinds.size() > 1 && std::string_view(name).starts_with(kinds[1].mapping_symbol);
      }
      // Stripping may have left only some of those.
      if (type == STT_FUNC && arch::has_thumb_bit(address))
        is_thumb[arch::code_address(address)] = true;
      if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF) continue;
      functions.push_back({name != nullptr ? name : "", address,
                           static_cast<uint32_t>(symbol.st_size), table.sh_type == SHT_DYNSYM});
    }
  }
  std::optional<uint32_t> start;
  for (const auto& [address, thumb] : is_thumb) {
    if (start) not_thumb.push_back({*start, address});
    start = thumb ? std::nullopt : std::optional(address);
  }
}

std::map<uint32_t, std::string> imports_of(const MappedElf& file, const arch::HostTraits& traits) {
  std::map<uint32_t, std::string> names;
  for (const ElfSection& section : file.sections) {
    if (section.sh_type != SHT_REL || section.sh_link >= file.sections.size()) continue;
    const ElfSection& table = file.sections[section.sh_link];
    for (const GElf_Rela& slot : section.relocations()) {
      GElf_Sym symbol;
      if (!traits.is_relocation(GELF_R_TYPE(slot.r_info), arch::RelocationType::Kind::JumpSlot) ||
          gelf_getsym(table.data(), static_cast<int>(GELF_R_SYM(slot.r_info)), &symbol) ==
              nullptr) {
        continue;
      }
      if (const char* name = elf_strptr(file.get(), table.sh_link, symbol.st_name))
        names.emplace(slot.r_offset, name);
    }
  }
  return names;
}

}  // namespace

PatchableFile read_patchable(const std::string& code_path, const std::string& debug_path,
                             const std::string& machine) {
  const MappedElf file = open_program(code_path);
  const arch::Cpu cpu = arch::architecture_of_elf(file.header.e_machine)->cpu;
  std::vector<arch::stub::Segment> segments;
  bool needs_libraries = false;
  bool is_library = file.header.e_type == ET_DYN;
  bool has_own_name = false;
  Range exidx;
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(file.get(), i, &header) != nullptr; i++) {
    if (header.p_type == PT_INTERP) is_library = false;
    if (header.p_type != PT_NULL && header.p_type == arch::host_traits(cpu).unwind_segment) {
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
  add_symbols(file, functions, not_thumb);
  if (!debug_path.empty() && debug_path != code_path)
    add_symbols(open_program(debug_path), functions, not_thumb);
  add_sections(file, not_thumb);
  return {arch::code_traits(cpu).open_for_stubs(
              {std::move(segments), std::move(functions), std::move(not_thumb), exidx,
               imports_of(file, arch::host_traits(cpu)), machine}),
          is_library || has_own_name, needs_libraries};
}

}  // namespace boardtap::symbols
