#include "agent/process/patched_process.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "linux/proc.h"

namespace boardtap::agent::process {
namespace {

constexpr uint32_t kMaxPatches = 1 << 16;
constexpr std::string_view kLibraryNames[] = {"/libc.so", "/libc-", "/ld-musl", "/libuClibc"};

}  // namespace

bool is_c_library(const linux::Mapping& mapping) {
  return mapping.is_executable && std::ranges::any_of(kLibraryNames, [&](std::string_view name) {
           return mapping.path.find(name) != std::string::npos;
         });
}

PatchedProcess::PatchedProcess(pid_t pid)
    : pid_(pid),
      live_thread_(static_cast<pid_t>(linux::live_thread(static_cast<uint32_t>(pid)))),
      memory_(::open(linux::proc_path(live_thread_, "mem").c_str(), O_RDWR | O_CLOEXEC)),
      mappings_(linux::read_mappings(static_cast<uint32_t>(live_thread_))) {
  for (const linux::Mapping& mapping : mappings_) {
    is_compat_ &= mapping.start <= UINT32_MAX;
    if (!mapping.is_executable || !mapping.path.empty()) continue;
    Stub stub{static_cast<Word>(mapping.start)};
    if (read(stub.base, stub.header) && stub.header.magic == wire::kStubMagic &&
        stub.header.patches <= kMaxPatches && stub.header.semaphores <= kMaxPatches &&
        read(stub.state_at(0), stub.state)) {
      stubs_.push_back(stub);
    }
  }
}

std::vector<uint32_t> PatchedProcess::threads() const { return linux::thread_ids(pid_); }

const linux::Mapping* PatchedProcess::mapping_at(Word address) const {
  for (const linux::Mapping& mapping : mappings_) {
    if (mapping.start <= address && address < mapping.end) return &mapping;
  }
  return nullptr;
}

const linux::Mapping* PatchedProcess::loader() const {
  const std::string pairs = linux::read_proc(live_thread_, "auxv");
  const linux::Mapping* start = nullptr;
  for (size_t at = 0; at + 2 * word_size() <= pairs.size(); at += 2 * word_size()) {
    Word pair[2] = {};
    for (const size_t i : {0, 1}) std::memcpy(&pair[i], &pairs[at + i * word_size()], word_size());
    if (pair[0] == AT_BASE && pair[1] != 0) start = mapping_at(pair[1]);
  }
  for (const linux::Mapping& mapping : mappings_) {
    if (start != nullptr && &mapping >= start && mapping.is_executable) return &mapping;
  }
  return nullptr;
}

std::optional<linux::ElfFile> PatchedProcess::elf_at(uint64_t address) const {
  return linux::ElfFile::open(Fd(::dup(memory_.get())), address);
}

bool PatchedProcess::read(Word address, void* to, size_t size) const {
  return ::pread(memory_.get(), to, size, static_cast<off_t>(address)) ==
         static_cast<ssize_t>(size);
}

bool PatchedProcess::write(Word address, const void* from, size_t size) const {
  return ::pwrite(memory_.get(), from, size, static_cast<off_t>(address)) ==
         static_cast<ssize_t>(size);
}

uint32_t PatchedProcess::word(Word address) const {
  uint32_t value = 0;
  return read(address, value) ? value : 0;
}

std::vector<Word> PatchedProcess::words(Word address, size_t count) const {
  std::string bytes(count * word_size(), '\0');
  std::vector<Word> all(read(address, bytes.data(), bytes.size()) ? count : 0);
  for (size_t i = 0; i < all.size(); i++)
    std::memcpy(&all[i], &bytes[i * word_size()], word_size());
  return all;
}

bool PatchedProcess::write_words(Word address, const std::vector<Word>& words) const {
  std::string bytes;
  for (const Word& each : words) bytes.append(reinterpret_cast<const char*>(&each), word_size());
  return write(address, bytes.data(), bytes.size());
}

std::vector<wire::StubPatch> PatchedProcess::patches_of(const Stub& stub) const {
  std::vector<wire::StubPatch> all(stub.header.patches);
  if (!read(stub.base + stub.header.patches_offset, all.data(), all.size() * sizeof all[0])) {
    all.clear();
  }
  return all;
}

PatchedProcess::Patched PatchedProcess::patched(const Stub& stub) const {
  bool has_some = false;
  bool lacks_some = false;
  const std::vector<wire::StubPatch> all = patches_of(stub);
  uint32_t page = UINT32_MAX;
  for (const wire::StubPatch& patch : all) {
    const uint32_t before = std::exchange(page, patch.address / wire::kSmallestPage);
    if (page == before && &patch != &all.back()) continue;
    (word(stub.address_of(patch)) == stub.branch_of(patch) ? has_some : lacks_some) = true;
  }
  return !has_some ? Patched::None : lacks_some ? Patched::Some : Patched::All;
}

uint64_t real_return_address(uint32_t pid, uint64_t thunk) {
  PatchedProcess process(static_cast<pid_t>(pid));
  auto address = static_cast<Word>(thunk);
  // After a tail call, one thunk stands for another.
  for (Word before = 0, rounds = 0; before != address && rounds < kMaxPatches; rounds++) {
    before = address;
    for (const Stub& stub : process.stubs()) {
      const Word number = (address - stub.base - wire::kThunksOffset) / 4;
      if (number >= stub.header.thunks) continue;
      const Word slot = stub.state_at(0) - (number + 1) * stub.tracee().stub_slot_size;
      for (const Word held : process.words(slot, 1)) address = held;
    }
  }
  return address;
}

}  // namespace boardtap::agent::process
