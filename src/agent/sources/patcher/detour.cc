#include "agent/sources/patcher/detour.h"

#include <elf.h>

#include <algorithm>
#include <span>
#include <string>

#include "linux/elf_file.h"
#include "linux/maps.h"

namespace boardtap::agent::patcher {
namespace {

// A goroutine's stack, or a coroutine's, may have no room for the frame. A thread's has a guard.
bool is_on_whole_stack(const PatchedProcess& process, Word sp) {
  constexpr uint64_t kMaxGuardSize = 1 << 20;
  const linux::Mapping* stack = process.mapping_at(sp);
  const linux::Mapping* guard = stack != nullptr ? process.mapping_at(stack->start - 1) : nullptr;
  return stack != nullptr &&
         (stack->path == "[stack]" ||
          (guard != nullptr && guard->inode == 0 && guard->end - guard->start <= kMaxGuardSize));
}

}  // namespace

// The end of the kernel's page of signal returns, or else what follows a file's code in its last
// page. The code stays there, since a thread may still be in it.
Word prepare_detours(const PatchedProcess& process) {
  const std::span<const uint32_t> code = process.tracee().detour_code;
  const auto put = [&](Word at) {
    const linux::Mapping* mapping = process.mapping_at(at);
    return mapping != nullptr && mapping->is_executable &&
           process.write(at, code.data(), code.size_bytes());
  };
  for (const linux::Mapping& mapping : process.mappings()) {
    const auto at = static_cast<Word>(mapping.end - code.size_bytes());
    if (mapping.path == "[sigpage]" && put(at)) return at;
  }
  for (const linux::Mapping& mapping : process.mappings()) {
    if (mapping.inode == 0 || mapping.offset != 0) continue;
    const std::optional<linux::ElfFile> elf = process.elf_at(mapping.start);
    if (!elf || elf->segments().empty()) continue;
    std::optional<uint64_t> bias;
    for (const linux::ElfFile::Segment& segment : elf->segments()) {
      if (segment.type != PT_LOAD) continue;
      if (!bias) bias = mapping.start - (segment.address - segment.offset);
      const auto at = static_cast<Word>(*bias + segment.address + segment.size + 3) & ~Word{3};
      if (segment.is_executable && -at % wire::kSmallestPage >= code.size_bytes() && put(at))
        return at;
    }
  }
  return 0;
}

bool Detour::start(pid_t tid, const PatchedProcess& memory) const {
  Registers now = before;
  std::copy_n(call.r, 6, now.r);
  now.number() = call.number();
  now.pc() = code;
  now.sp() -= kScratchSize + data_size;
  arch::DetourReturn back{before.r, adds, mask, nullptr};
  uint64_t own_mask = 0;
  uint64_t floats[66];
  if (now.tracee().returns_by_signal) {
    if (!is_on_whole_stack(memory, before.sp()) ||
        (mask == nullptr && trace(PTRACE_GETSIGMASK, tid, sizeof own_mask, &own_mask) != 0) ||
        copy_registers(PTRACE_GETREGSET, tid, NT_PRFPREG, floats, sizeof floats) == 0) {
      return false;
    }
    if (mask == nullptr) back.mask = &own_mask;
    back.floats = floats;
  }
  const std::string frame = now.tracee().push_detour_frame(back, now.r);
  return !frame.empty() && memory.write(now.sp(), frame.data(), frame.size()) &&
         set_registers(tid, now);
}

}  // namespace boardtap::agent::patcher
