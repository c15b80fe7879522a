#include "symbols/elf/mapped_elf.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "base/failure.h"
#include "symbols/elf/zstd_sections.h"

namespace boardtap::symbols {
namespace {

std::string_view bytes_of(const Elf_Data* data) {
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const char*>(data->d_buf), data->d_size};
}

}  // namespace

std::string_view ElfSection::bytes() const { return bytes_of(data()); }
std::string_view ElfSection::raw_bytes() const { return bytes_of(elf_rawdata(handle, nullptr)); }

std::vector<GElf_Rela> ElfSection::relocations() const {
  std::vector<GElf_Rela> all;
  GElf_Rela entry;
  GElf_Rel plain;
  for (int i = 0; sh_type == SHT_RELA && gelf_getrela(data(), i, &entry) != nullptr; i++)
    all.push_back(entry);
  for (int i = 0; sh_type == SHT_REL && gelf_getrel(data(), i, &plain) != nullptr; i++)
    all.push_back({plain.r_offset, plain.r_info, 0});
  return all;
}

std::vector<ElfSection> sections_of(Elf* elf) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return {};
  std::vector<ElfSection> sections(1);
  for (Elf_Scn* handle = nullptr; (handle = elf_nextscn(elf, handle)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(handle, &header) == nullptr) return {};
    const char* name = elf_strptr(elf, names, header.sh_name);
    sections.push_back({header, name != nullptr ? name : "", handle});
  }
  return sections;
}

MappedElf::MappedElf(Fd opened) : file(std::move(opened)) {
  elf_version(EV_CURRENT);
  read(elf_begin(file.get(), ELF_C_READ_MMAP, nullptr));
}

MappedElf::MappedElf(Fd opened, const std::string& path) : file(std::move(opened)) {
  elf_version(EV_CURRENT);
  read(dwelf_elf_begin(file.get()));
  if (Fd copy = unpacked_copy(get(), path)) {
    read(dwelf_elf_begin(copy.get()));
    file = std::move(copy);
  }
}

void MappedElf::read(Elf* opened) {
  elf.reset(opened);
  if (gelf_getehdr(opened, &header) != nullptr) sections = sections_of(opened);
}

const ElfSection* MappedElf::named(std::string_view name) const {
  const auto found = std::ranges::find(sections, name, &ElfSection::name);
  return found != sections.end() ? &*found : nullptr;
}

const ElfSection* MappedElf::of_type(uint32_t type) const {
  const auto found = std::ranges::find(sections, type, &ElfSection::sh_type);
  return found != sections.end() ? &*found : nullptr;
}

bool MappedElf::has_dwarf() const {
  return std::ranges::any_of(sections, [](const ElfSection& each) {
    return (each.name == ".debug_info" || each.name == ".zdebug_info") &&
           each.sh_type != SHT_NOBITS;
  });
}

std::string MappedElf::build_id() const {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(get(), &bytes);
  const std::span id(static_cast<const uint8_t*>(bytes), std::max<ssize_t>(size, 0));
  return fmt::format("{:02x}", fmt::join(id, ""));
}

Fd open_regular(const std::string& path, const char* otherwise) {
  Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0)
    throw Failure(system_error("cannot open " + path));
  if (!S_ISREG(status.st_mode)) throw Failure(path + otherwise);
  return file;
}

}  // namespace boardtap::symbols
