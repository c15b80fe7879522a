#include "symbols/code_files.h"

#include <fcntl.h>
#include <gelf.h>

#include <memory>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "base/file.h"

namespace boardtap::symbols {
namespace {

class File {
 public:
  explicit File(const std::string& path) : fd_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    elf_version(EV_CURRENT);
    if (fd_) elf_.reset(elf_begin(fd_.get(), ELF_C_READ_MMAP, nullptr));
    const Elf32_Ehdr* header = elf32_getehdr(get());
    if (header == nullptr || header->e_machine != EM_ARM ||
        header->e_ident[EI_DATA] != ELFDATA2LSB) {
      throw Failure(path + " is not a little-endian 32-bit ARM program or library");
    }
  }

  Elf* get() const { return elf_.get(); }

  void add_functions(std::vector<arch::stub::Function>& functions) const {
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(get(), section)) != nullptr;) {
      const Elf32_Shdr* header = elf32_getshdr(section);
      if (header == nullptr || (header->sh_type != SHT_SYMTAB && header->sh_type != SHT_DYNSYM)) {
        continue;
      }
      Elf_Data* data = elf_getdata(section, nullptr);
      GElf_Sym symbol;
      for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; i++) {
        const int type = GELF_ST_TYPE(symbol.st_info);
        const char* name = elf_strptr(get(), header->sh_link, symbol.st_name);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF) continue;
        functions.push_back({name != nullptr ? name : "", static_cast<uint32_t>(symbol.st_value),
                             static_cast<uint32_t>(symbol.st_size), header->sh_type == SHT_DYNSYM});
      }
    }
  }

 private:
  Fd fd_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
};

}  // namespace

PatchableFile read_patchable(const std::string& code_path, const std::string& debug_path) {
  const File file(code_path);
  std::vector<arch::stub::Segment> segments;
  bool needs_libraries = false;
  bool is_library = elf32_getehdr(file.get())->e_type == ET_DYN;
  bool has_own_name = false;
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(file.get(), i, &header) != nullptr; i++) {
    if (header.p_type == PT_INTERP) is_library = false;
    if ((header.p_type != PT_LOAD && header.p_type != PT_DYNAMIC) || header.p_filesz == 0) continue;
    Elf_Data* data =
        elf_getdata_rawchunk(file.get(), static_cast<int64_t>(header.p_offset), header.p_filesz,
                             header.p_type == PT_LOAD ? ELF_T_BYTE : ELF_T_DYN);
    if (data == nullptr) throw Failure(code_path + " is cut short");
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
  file.add_functions(functions);
  if (!debug_path.empty() && debug_path != code_path) File(debug_path).add_functions(functions);
  return {{std::move(segments), std::move(functions)}, is_library || has_own_name, needs_libraries};
}

}  // namespace boardtap::symbols
