#include "agent/process/elf_file.h"

#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "agent/core/liveness.h"
#include "wire/protocol/fingerprint.h"

namespace boardtap::agent::process {
namespace {

constexpr size_t kMaxSegments = 64;
constexpr uint32_t kMaxBuildIdLength = 64;
constexpr int kMaxNotes = 64;

uint64_t padded(uint64_t size) { return (size + 3) & ~uint64_t{3}; }

}  // namespace

std::optional<ElfFile> ElfFile::open(Fd file, uint64_t start) {
  ElfFile elf;
  elf.file_ = std::move(file);
  elf.start_ = start;
  unsigned char head[EI_NIDENT] = {};
  elf.read_at(0, head, sizeof head);
  if (std::memcmp(head, ELFMAG, SELFMAG) != 0 || head[EI_DATA] != ELFDATA2LSB) return std::nullopt;
  const bool is_sound = head[EI_CLASS] == ELFCLASS32 ? elf.read_headers<Elf32_Ehdr, Elf32_Phdr>()
                                                     : elf.read_headers<Elf64_Ehdr, Elf64_Phdr>();
  if (!is_sound) return std::nullopt;
  return elf;
}

template <class Header, class ProgramHeader>
bool ElfFile::read_headers() {
  Header header{};
  if (read_at(0, &header, sizeof header) != sizeof header) return false;
  if (header.e_phentsize != sizeof(ProgramHeader) || header.e_phnum > kMaxSegments) return false;
  word_size_ = sizeof header.e_entry;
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
    uint64_t at = 0;
    for (int notes = 0; segment.type == PT_NOTE && at < segment.size && notes < kMaxNotes;
         notes++) {
      struct {
        Elf32_Nhdr head;
        char owner[4];
        unsigned char bytes[kMaxBuildIdLength];
      } note{};
      read_at(segment.offset + at, &note, sizeof note);
      at += sizeof note.head + padded(note.head.n_namesz) + padded(note.head.n_descsz);
      if (note.head.n_type != NT_GNU_BUILD_ID || std::memcmp(note.owner, "GNU", 4) != 0) continue;
      std::string digits;
      for (uint32_t i = 0; i < std::min(note.head.n_descsz, kMaxBuildIdLength); i++) {
        digits += "0123456789abcdef"[note.bytes[i] >> 4];
        digits += "0123456789abcdef"[note.bytes[i] & 15];
      }
      return digits;
    }
  }
  return "";
}

std::string ElfFile::fingerprint() const {
  if (std::string id = build_id(); !id.empty()) return id;
  wire::Checksum code;
  std::string block(wire::Checksum::kBlock, '\0');
  for (const Segment& segment : segments_) {
    if (segment.type != PT_LOAD || !segment.is_executable) continue;
    const uint64_t end = segment.offset + segment.size;
    for (uint64_t at = std::max(segment.offset, headers_end_); at < end; at += block.size()) {
      const size_t count = read_at(at, block.data(),
                                   static_cast<size_t>(std::min<uint64_t>(block.size(), end - at)));
      if (count == 0) break;
      code.add({block.data(), count});
      Heartbeat::beat();
    }
  }
  return wire::fingerprint_of(code);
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

}  // namespace boardtap::agent::process
