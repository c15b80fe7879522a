#include "symbols/elf/made_image.h"

#include <fmt/core.h>
#include <gelf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/failure.h"

namespace boardtap::symbols {
namespace {

void check(bool done) {
  if (!done) throw Failure(fmt::format("cannot lay out an image: {}", elf_errmsg(-1)));
}

void write_image(Elf* elf, const arch::Architecture& cpu, const ImageParts& parts) {
  GElf_Ehdr header;
  check(gelf_newehdr(elf, cpu.word_size == sizeof(Elf64_Addr) ? ELFCLASS64 : ELFCLASS32) !=
        nullptr);
  check(gelf_getehdr(elf, &header) != nullptr);
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_type = ET_EXEC;
  header.e_machine = cpu.elf_machine;
  header.e_version = EV_CURRENT;
  header.e_flags = arch::host_traits(cpu).elf_flags;

  std::string strings(1, '\0');
  const auto intern = [&](const std::string& name) {
    const auto offset = static_cast<uint32_t>(strings.size());
    strings.append(name).push_back('\0');
    return offset;
  };
  const auto add = [&](GElf_Shdr fields, const char* bytes, size_t size) {
    Elf_Scn* section = elf_newscn(elf);
    Elf_Data* data = elf_newdata(section);
    check(data != nullptr && gelf_update_shdr(section, &fields) != 0);
    data->d_buf = const_cast<char*>(bytes);
    data->d_size = size;
    data->d_align = 1;
    return data;
  };
  for (const ImageParts::Section& section : parts.sections) {
    const bool is_known = !section.bytes.empty();
    add({.sh_name = intern(section.name),
         .sh_type = static_cast<uint32_t>(is_known ? SHT_PROGBITS : SHT_NOBITS),
         .sh_flags = section.flags,
         .sh_addr = section.address},
        section.bytes.data(), is_known ? section.bytes.size() : section.size);
  }
  const auto strings_index = static_cast<uint32_t>(parts.sections.size() + 2);
  const std::string table(gelf_fsize(elf, ELF_T_SYM, parts.symbols.size() + 1, EV_CURRENT), '\0');
  Elf_Data* data =
      add({.sh_name = intern(".symtab"), .sh_type = SHT_SYMTAB, .sh_link = strings_index},
          table.data(), table.size());
  data->d_type = ELF_T_SYM;
  data->d_align = 8;
  int index = 0;
  for (const ImageParts::Symbol& symbol : parts.symbols) {
    GElf_Sym entry{.st_name = intern(symbol.name),
                   .st_info = symbol.info,
                   .st_shndx = static_cast<uint16_t>(symbol.section + 1),
                   .st_value = symbol.address,
                   .st_size = symbol.size};
    check(gelf_update_sym(data, ++index, &entry) != 0);
  }
  const uint32_t name = intern(".strtab");
  add({.sh_name = name, .sh_type = SHT_STRTAB}, strings.data(), strings.size());
  header.e_shstrndx = static_cast<uint16_t>(strings_index);
  check(strings_index < SHN_LORESERVE && gelf_update_ehdr(elf, &header) != 0 &&
        elf_update(elf, ELF_C_WRITE) > 0);
}

}  // namespace

std::unique_ptr<ElfImage> make_image(const std::string& name, const arch::Architecture& cpu,
                                     const ImageParts& parts, TextOffset origin) {
  Fd file = memory_file("");
  elf_version(EV_CURRENT);
  std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_WRITE, nullptr), elf_end);
  write_image(elf.get(), cpu, parts);
  elf.reset();
  return std::make_unique<ElfImage>(name, std::move(file), origin);
}

Fd memory_file(std::string_view bytes) {
  Fd file(memfd_create("boardtap", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), bytes) || lseek(file.get(), 0, SEEK_SET) != 0) {
    throw Failure(system_error("cannot create an in-memory file"));
  }
  return file;
}

}  // namespace boardtap::symbols
