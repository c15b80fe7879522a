// An ELF file's header, segments and build id, for code that cannot use libelf.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace boardtap::linux {

// 4 or 8, from the first five bytes of a file. 0 if it is not ELF.
uint32_t elf_word_size(std::string_view head);

struct ElfNote {
  uint32_t type = 0;
  std::string_view owner;  // With its NUL.
  std::string_view body;
};
// Removes the first of `notes`. None if that is cut short.
std::optional<ElfNote> take_note(std::string_view& notes);

// In lower-case hexadecimal, from a note segment or /sys/kernel/notes. Empty if they hold none.
std::string build_id_in_notes(std::string_view notes);

class ElfFile {
 public:
  struct Segment {
    uint32_t type = 0;
    uint64_t offset = 0;
    uint64_t address = 0;  // The link address.
    uint64_t size = 0;     // In the file.
    bool is_executable = false;
  };

  // None unless it is little-endian ELF. It starts `start` bytes into `file`.
  static std::optional<ElfFile> open(Fd file, uint64_t start = 0);

  uint32_t word_size() const { return word_size_; }
  uint16_t machine() const { return machine_; }
  uint64_t headers_end() const { return headers_end_; }  // The offset after the program headers.
  uint64_t entry() const { return entry_; }
  const std::vector<Segment>& segments() const { return segments_; }
  uint64_t size() const;  // Of the whole file. 0 if it is read from memory.
  std::string build_id() const;

  // The link address of the first byte of code that is mapped from `offset` on.
  std::optional<uint64_t> address_of_mapping(uint64_t offset) const;
  // Copies from a link address, at most to the end of its segment. Gives the count.
  size_t read(uint64_t address, void* to, size_t size) const;
  // The same from an offset in the file.
  size_t read_at(uint64_t offset, void* to, size_t size) const;

 private:
  template <class Header, class ProgramHeader>
  bool read_headers();

  Fd file_;
  uint64_t start_ = 0;
  uint32_t word_size_ = 0;
  uint16_t machine_ = 0;
  uint64_t entry_ = 0;
  uint64_t headers_end_ = 0;
  std::vector<Segment> segments_;
};

}  // namespace boardtap::linux
