#include "symbols/elf/zstd_sections.h"

#include <fmt/core.h>
#include <gelf.h>
#include <zstd.h>

#include <cstring>
#include <memory>

#include "base/failure.h"
#include "symbols/elf/made_image.h"
#include "symbols/elf/mapped_elf.h"

namespace boardtap::symbols {
namespace {

constexpr uint32_t kZstd = 2;  // ELFCOMPRESS_ZSTD
constexpr size_t kMaxCopySize = size_t{8} << 30;
constexpr size_t kAlignment = 8;

template <class T>
bool read_at(std::string_view bytes, uint64_t offset, T& value) {
  if (offset > bytes.size() || sizeof value > bytes.size() - offset) return false;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return true;
}

// Piece by piece, so that a false size in a header takes no memory.
bool append_unpacked(std::string_view packed, uint64_t size, std::string& bytes) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> state(ZSTD_createDCtx(), ZSTD_freeDCtx);
  const size_t start = bytes.size();
  std::string piece(ZSTD_DStreamOutSize(), '\0');
  ZSTD_inBuffer in{packed.data(), packed.size(), 0};
  for (size_t left = 1; left != 0 || in.pos < in.size;) {
    ZSTD_outBuffer out{piece.data(), piece.size(), 0};
    left = ZSTD_decompressStream(state.get(), &out, &in);
    const bool is_stuck = left != 0 && out.pos == 0 && in.pos == in.size;
    if (ZSTD_isError(left) != 0 || is_stuck || bytes.size() - start > size) return false;
    bytes.append(piece, 0, out.pos);
  }
  return true;
}

// The unpacked bytes go at the end, and their sections' headers point there.
template <class FileHeader, class SectionHeader, class PackedHeader>
Fd unpack(std::string_view file, size_t sections, const std::string& path) {
  FileHeader header;
  if (!read_at(file, 0, header)) return {};
  std::string copy;
  for (size_t i = 1; i < sections; i++) {
    const uint64_t place = header.e_shoff + i * sizeof(SectionHeader);
    SectionHeader section;
    PackedHeader packed;
    if (!read_at(file, place, section) || (section.sh_flags & SHF_COMPRESSED) == 0 ||
        !read_at(file, section.sh_offset, packed) || packed.ch_type != kZstd) {
      continue;
    }
    if (copy.empty()) copy = file;
    copy.resize((copy.size() + kAlignment - 1) / kAlignment * kAlignment);
    const size_t start = copy.size();
    const std::string_view bytes = file.substr(section.sh_offset, section.sh_size);
    if (bytes.size() < sizeof packed || start > kMaxCopySize ||
        packed.ch_size > kMaxCopySize - start ||
        !append_unpacked(bytes.substr(sizeof packed), packed.ch_size, copy) ||
        copy.size() - start != packed.ch_size) {
      throw Failure(fmt::format("a compressed section of {} is damaged", path),
                    {"copy or download it again"});
    }
    section.sh_flags ^= SHF_COMPRESSED;
    section.sh_offset = static_cast<decltype(section.sh_offset)>(start);
    section.sh_size = packed.ch_size;
    section.sh_addralign = packed.ch_addralign;
    std::memcpy(&copy[place], &section, sizeof section);
  }
  return copy.empty() ? Fd() : memory_file(copy);
}

}  // namespace

std::optional<std::string> unpack_zstd(std::string_view packed, size_t limit) {
  std::string bytes;
  if (!append_unpacked(packed, limit, bytes)) return std::nullopt;
  return bytes;
}

Fd unpacked_copy(Elf* elf, const std::string& path) {
  GElf_Ehdr header;
  size_t sections = 0;
  size_t size = 0;
  if (gelf_getehdr(elf, &header) == nullptr || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      elf_getshdrnum(elf, &sections) != 0) {
    return {};
  }
  const char* start = elf_rawfile(elf, &size);
  if (start == nullptr) return {};
  return header.e_ident[EI_CLASS] == ELFCLASS64
             ? unpack<Elf64_Ehdr, Elf64_Shdr, Elf64_Chdr>({start, size}, sections, path)
             : unpack<Elf32_Ehdr, Elf32_Shdr, Elf32_Chdr>({start, size}, sections, path);
}

Fd with_sections_unpacked(Fd file, const std::string& path) {
  MappedElf mapped(std::move(file));
  Fd copy = unpacked_copy(mapped.get(), path);
  return copy ? std::move(copy) : std::move(mapped.file);
}

}  // namespace boardtap::symbols
