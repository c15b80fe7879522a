#include "agent/patch/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <string>

#include "agent/capture/threads.h"
#include "agent/patch/exec_lock.h"
#include "agent/patch/thunks.h"

namespace boardtap::agent::patch {
namespace {

constexpr uint32_t kMostPatches = 1 << 16;

}  // namespace

Process::Process(pid_t pid) : pid_(pid) {
  std::optional<MayWaitForExec> opening(std::in_place);
  // A leader that has ended shows no memory, though its threads go on.
  auto id = static_cast<uint32_t>(pid);
  mappings_ = process::read_mappings(id);
  if (mappings_.empty()) {
    const std::vector<uint32_t> threads = capture::ids_in_proc(std::to_string(pid) + "/task");
    if (threads.size() < 2) return;
    id = threads.back();
    mappings_ = process::read_mappings(id);
  }
  memory_.reset(::open(("/proc/" + std::to_string(id) + "/mem").c_str(), O_RDWR | O_CLOEXEC));
  opening.reset();
  for (const process::Mapping& mapping : mappings_) {
    if (!mapping.is_executable || !mapping.path.empty() || mapping.start > UINT32_MAX) continue;
    Stub stub{static_cast<uint32_t>(mapping.start)};
    if (read(stub.base, stub.header) && stub.header.magic == wire::kStubMagic &&
        stub.header.patches <= kMostPatches && stub.header.semaphores <= kMostPatches &&
        read(stub.state_at(0), stub.state)) {
      stubs_.push_back(stub);
    }
  }
}

const process::Mapping* Process::mapping_at(uint32_t address) const {
  for (const process::Mapping& mapping : mappings_) {
    if (mapping.start <= address && address < mapping.end) return &mapping;
  }
  return nullptr;
}

std::optional<process::ElfFile> Process::elf_at(uint64_t address) const {
  return process::ElfFile::open(Fd(::dup(memory_.get())), address);
}

bool Process::read(uint32_t address, void* to, size_t size) const {
  return ::pread(memory_.get(), to, size, off_t{address}) == static_cast<ssize_t>(size);
}

bool Process::write(uint32_t address, const void* from, size_t size) const {
  return ::pwrite(memory_.get(), from, size, off_t{address}) == static_cast<ssize_t>(size);
}

uint32_t Process::word(uint32_t address) const {
  uint32_t value = 0;
  return read(address, value) ? value : 0;
}

bool Process::is_patched(const Stub& stub) const {
  wire::StubPatch first{};
  return read(stub.base + stub.header.patches_offset, first) &&
         word(stub.address_of(first)) == stub.branch_of(first);
}

uint32_t real_return_address(uint32_t pid, uint32_t address) {
  Process process(static_cast<pid_t>(pid));
  // After a tail call, one thunk stands for another.
  for (uint32_t before = 0, rounds = 0; before != address && rounds < kMostPatches; rounds++) {
    before = address;
    for (const Stub& stub : process.stubs()) {
      const uint32_t thunk = (address - stub.base - wire::kThunksOffset) / 4;
      if (thunk >= stub.header.thunks) continue;
      address = process.word(stub.state_at(0) - (thunk + 1) * uint32_t{sizeof(wire::StubSlot)});
    }
  }
  return address;
}

}  // namespace boardtap::agent::patch
