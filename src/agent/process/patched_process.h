// A process's memory, and the stubs that are in it.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "arch/native.h"
#include "base/file.h"
#include "linux/elf_file.h"
#include "linux/maps.h"
#include "wire/plan/user_plan.h"

namespace boardtap::agent::process {

using arch::Word;

struct Stub {
  Word base = 0;  // Where its header is.
  wire::StubHeader header{};
  wire::StubState state{};

  const arch::Tracee& tracee() const { return arch::tracee(header.word_size != sizeof(Word)); }
  Word bias() const { return static_cast<Word>(header.bias); }
  Word state_at(size_t offset) const { return base - (sizeof state - offset); }
  // Of a link address.
  Word address_of(uint32_t link) const { return tracee().as_word(link + bias()); }
  Word address_of(const wire::StubPatch& patch) const {
    return address_of(arch::code_address(patch.address));
  }
  uint32_t branch_of(const wire::StubPatch& patch) const {
    const auto from = static_cast<uint32_t>(address_of(patch.address));
    const auto to = static_cast<uint32_t>(base + patch.entry);
    return tracee().branch(from, to);
  }
};

bool is_c_library(const linux::Mapping& mapping);

// As it was when this was made. Once the process has ended or called execve, its memory fails.
class PatchedProcess {
 public:
  explicit PatchedProcess(pid_t pid);

  pid_t pid() const { return pid_; }
  pid_t live_thread() const { return live_thread_; }
  const arch::Tracee& tracee() const { return arch::tracee(is_compat_); }
  Word word_size() const { return tracee().cpu.word_size; }
  std::vector<uint32_t> threads() const;  // As they are now.
  const std::vector<linux::Mapping>& mappings() const { return mappings_; }
  const linux::Mapping* mapping_at(Word address) const;
  // The code of its dynamic loader. Null if it has none.
  const linux::Mapping* loader() const;
  std::vector<Stub>& stubs() { return stubs_; }  // By rising address.
  // The file whose ELF header is there.
  std::optional<linux::ElfFile> elf_at(uint64_t address) const;

  // A write reaches code too, and flushes the instruction cache.
  bool read(Word address, void* to, size_t size) const;
  bool write(Word address, const void* from, size_t size) const;
  template <class T>
  bool read(Word address, T& value) const {
    return read(address, &value, sizeof value);
  }
  template <class T>
  bool write(Word address, const T& value) const {
    return write(address, &value, sizeof value);
  }
  uint32_t word(Word address) const;  // 0 if it cannot be read.
  // These are of the size of its pointers. Empty if they cannot be read.
  std::vector<Word> words(Word address, size_t count) const;
  bool write_words(Word address, const std::vector<Word>& words) const;

  std::vector<wire::StubPatch> patches_of(const Stub& stub) const;
  // Patches go in from the first and come out from the last, and a program can drop whole pages. So
  // the first of each page tells of the rest.
  enum class Patched : uint8_t { None, Some, All };
  Patched patched(const Stub& stub) const;

 private:
  pid_t pid_;
  pid_t live_thread_;
  bool is_compat_ = true;  // All its mappings are below 4 GB.
  Fd memory_;
  std::vector<linux::Mapping> mappings_;
  std::vector<Stub> stubs_;
};

// The address, with any Thumb bit, that a thunk stands for. Any other address comes back as it is.
// It reads /proc, so ask only about one that is in no file.
uint64_t real_return_address(uint32_t pid, uint64_t thunk);

}  // namespace boardtap::agent::process
