#include "linux/elf_file.h"

#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace boardtap::linux {
namespace {

constexpr size_t kMaxSegments = 64;
constexpr uint32_t kMaxBuildIdLength = 64;
constexpr uint64_t kMaxNotesSize = 64 << 10;

uint64_t padded(uint64_t size) { return (size + 3) & ~uint64_t{3}; }

}  // namespace

uint32_t elf_word_size(std::string_view head) {
  if (head.size() <= EI_CLASS || !head.starts_with(ELFMAG)) return 0;
  return head[EI_CLASS] == ELFCLASS32 ? 4 : head[EI_CLASS] == ELFCLASS64 ? 8 : 0;
}

std::optional<ElfNote> take_note(std::string_view& notes) {
  Elf32_Nhdr header;  // A note has the same form in a 64-bit file.
  if (notes.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, notes.data(), sizeof header);
  const uint64_t body = sizeof header + padded(header.n_namesz);
  if (body + header.n_descsz > notes.size()) return std::nullopt;
  const ElfNote note{header.n_type, notes.substr(sizeof header, header.n_namesz),
                     notes.substr(body, header.n_descsz)};
  notes.remove_prefix(std::min<uint64_t>(body + padded(header.n_descsz), notes.size()));
  return note;
}

std::string build_id_in_notes(std::string_view notes) {
  std::string digits;
  while (const std::optional<ElfNote> note = take_note(notes)) {
    if (note->type != NT_GNU_BUILD_ID || note->owner != std::string_view("GNU\0", 4)) continue;
    for (const char byte : note->body.substr(0, kMaxBuildIdLength)) {
      digits += "0123456789abcdef"[static_cast<uint8_t>(byte) >> 4];
      digits += "0123456789abcdef"[static_cast<uint8_t>(byte) & 15];
    }
    break;
  }
  return digits;
}

std::optional<ElfFile> ElfFile::open(Fd file, uint64_t start) {
  ElfFile elf;
  elf.file_ = std::move(file);
  elf.start_ = start;
  char head[EI_NIDENT] = {};
  elf.read_at(0, head, sizeof head);
  elf.word_size_ = elf_word_size({head, sizeof head});
  if (elf.word_size_ == 0 || head[EI_DATA] != ELFDATA2LSB) return std::nullopt;
  const bool is_sound = elf.word_size_ == sizeof(Elf32_Addr)
                            ? elf.read_headers<Elf32_Ehdr, Elf32_Phdr>()
                            : elf.read_headers<Elf64_Ehdr, Elf64_Phdr>();
  if (!is_sound) return std::nullopt;
  return elf;
}

template <class Header, class ProgramHeader>
bool ElfFile::read_headers() {
  Header header{};
  if (read_at(0, &header, sizeof header) != sizeof header) return false;
  if (header.e_phentsize != sizeof(ProgramHeader) || header.e_phnum > kMaxSegments) return false;
  machine_ = header.e_machine;
  entry_ = header.e_entry;
  ProgramHeader all[kMaxSegments];
  const size_t size = header.e_phnum * sizeof(ProgramHeader);
  if (read_at(header.e_phoff, all, size) != size) return false;
  headers_end_ = header.e_phoff + size;
  for (size_t i = 0; i < header.e_phnum; i++) {
    const ProgramHeader& one = all[i];
    segments_.push_back(
        {one.p_type, one.p_offset, one.p_vaddr, one.p_filesz, (one.p_flags & PF_X) != 0});
  }
  return true;
}

uint64_t ElfFile::size() const {
  struct stat status {};
  return ::fstat(file_.get(), &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
}

std::string ElfFile::build_id() const {
  for (const Segment& segment : segments_) {
    if (segment.type != PT_NOTE) continue;
    std::string notes(static_cast<size_t>(std::min(segment.size, kMaxNotesSize)), '\0');
    notes.resize(read_at(segment.offset, notes.data(), notes.size()));
    if (std::string id = build_id_in_notes(notes); !id.empty()) return id;
  }
  return "";
}

// A mapping starts at a page, which may be before its segment does.
std::optional<uint64_t> ElfFile::address_of_mapping(uint64_t offset) const {
  for (const Segment& segment : segments_) {
    if (segment.type == PT_LOAD && segment.is_executable &&
        offset < segment.offset + segment.size) {
      return segment.address - segment.offset + offset;
    }
  }
  return std::nullopt;
}

size_t ElfFile::read(uint64_t address, void* to, size_t size) const {
  for (const Segment& segment : segments_) {
    const uint64_t into = address - segment.address;
    if (segment.type != PT_LOAD || into >= segment.size) continue;
    return read_at(segment.offset + into, to,
                   static_cast<size_t>(std::min<uint64_t>(size, segment.size - into)));
  }
  return 0;
}

size_t ElfFile::read_at(uint64_t offset, void* to, size_t size) const {
  const ssize_t count = ::pread(file_.get(), to, size, static_cast<off_t>(start_ + offset));
  return count > 0 ? static_cast<size_t>(count) : 0;
}

}  // namespace boardtap::linux
