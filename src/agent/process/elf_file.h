// The little that the agent reads of an ELF file: its build id, and what its segments hold.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace boardtap::agent::process {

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
  uint64_t entry() const { return entry_; }
  const std::vector<Segment>& segments() const { return segments_; }
  uint64_t size() const;  // Of the whole file. 0 if it is read from memory.
  // In lower-case hexadecimal. Empty if it has none.
  std::string build_id() const;
  // As wire/protocol/fingerprint.h defines it. With no build id, this reads all of the code.
  std::string fingerprint() const;

  // The link address of the first byte of code that is mapped from `offset` on.
  std::optional<uint64_t> address_of_mapping(uint64_t offset) const;
  // Copies from a link address, at most to the end of its segment. Gives the count.
  size_t read(uint64_t address, void* to, size_t size) const;

 private:
  template <class Header, class ProgramHeader>
  bool read_headers();
  size_t read_at(uint64_t offset, void* to, size_t size) const;

  Fd file_;
  uint64_t start_ = 0;
  uint32_t word_size_ = 0;
  uint64_t entry_ = 0;
  uint64_t headers_end_ = 0;
  std::vector<Segment> segments_;
};

}  // namespace boardtap::agent::process
