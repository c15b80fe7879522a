// A process's memory, and the stubs that are in it.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "agent/process/elf_file.h"
#include "agent/process/mappings.h"
#include "base/file.h"
#include "wire/user_plan.h"

namespace boardtap::agent::patch {

struct Stub {
  uint32_t base = 0;  // Where its header is.
  wire::StubHeader header{};
  wire::StubState state{};

  uint32_t state_at(size_t offset) const {
    return base - static_cast<uint32_t>(sizeof state - offset);
  }
  uint32_t address_of(const wire::StubPatch& patch) const {
    return (patch.address & ~1U) + header.bias;
  }
  uint32_t branch_of(const wire::StubPatch& patch) const {
    return wire::stub_branch(patch.address + header.bias, base + patch.entry);
  }
};

// As it was when this was made.
class Process {
 public:
  explicit Process(pid_t pid);

  pid_t pid() const { return pid_; }
  const std::vector<process::Mapping>& mappings() const { return mappings_; }
  const process::Mapping* mapping_at(uint32_t address) const;
  std::vector<Stub>& stubs() { return stubs_; }  // By rising address.
  // The file whose ELF header is there.
  std::optional<process::ElfFile> elf_at(uint64_t address) const;

  // A write reaches code too, and flushes the instruction cache.
  bool read(uint32_t address, void* to, size_t size) const;
  bool write(uint32_t address, const void* from, size_t size) const;
  template <class T>
  bool read(uint32_t address, T& value) const {
    return read(address, &value, sizeof value);
  }
  template <class T>
  bool write(uint32_t address, const T& value) const {
    return write(address, &value, sizeof value);
  }
  uint32_t word(uint32_t address) const;  // 0 if it cannot be read.

  // Patches go in from the first and come out from the last, so the first tells of them all.
  bool is_patched(const Stub& stub) const;

 private:
  pid_t pid_;
  Fd memory_;
  std::vector<process::Mapping> mappings_;
  std::vector<Stub> stubs_;
};

}  // namespace boardtap::agent::patch
