#include "agent/sources/patcher/detour.h"

#include <elf.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

namespace boardtap::agent::patch {
namespace {

struct NarrowFrame {
  uint32_t mask[2];
  uint32_t adds;
  uint32_t cpsr;
  uint32_t r[13];
  uint32_t sp;
  uint32_t lr;
  uint32_t pc;
};

// r8 is the address of the mask, or 0.
constexpr uint32_t kNarrowCode[] = {
    0xef000000,  // svc 0
    0xe59d1008,  // ldr r1, [sp, #adds]
    0xe3510000,  // cmp r1, #0
    0x13500000,  // cmpne r0, #0
    0xc59d1010,  // ldrgt r1, [sp, #r0]
    0xc0811000,  // addgt r1, r1, r0
    0xc58d1010,  // strgt r1, [sp, #r0]
    0xe3a00002,  // mov r0, #SIG_SETMASK
    0xe1b01008,  // movs r1, r8
    0xe3a02000,  // mov r2, #0
    0xe3a03008,  // mov r3, #8
    0xe3a070af,  // mov r7, #rt_sigprocmask
    0x1f000000,  // svcne 0
    0xe28dd00c,  // add sp, sp, #12
    0xe49d0004,  // pop {r0}
    0xe12cf000,  // msr apsr_nzcvqg, r0
    0xe89dffff,  // ldm sp, {r0-pc}
};

// AArch64 code cannot jump without a register to spare, so this is the frame of a signal.
struct WideFrame {
  uint64_t adds;
  uint64_t unused[17];
  uint64_t alternate_stack[3];
  uint64_t mask[17];
  uint64_t fault;
  uint64_t r[31];
  uint64_t sp;
  uint64_t pc;
  uint64_t status;
  uint64_t padding;
  uint32_t float_header[2];
  uint32_t float_status[2];
  uint64_t floats[64];
  uint64_t end[2];
};
static_assert(offsetof(WideFrame, r) == 312 && offsetof(WideFrame, float_header) == 592);

constexpr uint32_t kWideCode[] = {
    0xd4000001,  // svc 0
    0xf94003e1,  // ldr x1, [sp, #adds]
    0xf100003f,  // cmp x1, #0
    0xfa401804,  // ccmp x0, #0, #4, ne
    0x5400008d,  // b.le over the next three
    0xf9409fe1,  // ldr x1, [sp, #x0]
    0x8b000021,  // add x1, x1, x0
    0xf9009fe1,  // str x1, [sp, #x0]
    0xd2801168,  // mov x8, #rt_sigreturn
    0xd4000001,  // svc 0
};

// A goroutine's stack, or a coroutine's, may have no room for the frame. A thread's has a guard.
bool is_on_whole_stack(const Process& process, Word sp) {
  constexpr uint64_t kMaxGuardSize = 1 << 20;
  const process::Mapping* stack = process.mapping_at(sp);
  const process::Mapping* guard = stack != nullptr ? process.mapping_at(stack->start - 1) : nullptr;
  return stack != nullptr &&
         (stack->path == "[stack]" ||
          (guard != nullptr && guard->inode == 0 && guard->end - guard->start <= kMaxGuardSize));
}

bool start_wide(const Detour& detour, pid_t tid, const Process& memory, Registers now) {
  constexpr uint32_t kFloatMagic = 0x46508001;
  constexpr uint64_t kInvalidFlags = 4;  // The kernel then leaves the alternate stack as it is.
  const Registers& before = detour.before;
  WideFrame frame{.adds = detour.adds ? 1U : 0U,
                  .alternate_stack = {0, kInvalidFlags},
                  .sp = before.sp,
                  .pc = before.pc,
                  .status = before.status,
                  .float_header = {kFloatMagic, 528}};
  std::ranges::copy(before.r, frame.r);
  if (detour.mask != nullptr) {
    frame.mask[0] = *detour.mask;
  } else if (trace(PTRACE_GETSIGMASK, tid, sizeof frame.mask[0], frame.mask) != 0) {
    return false;
  }
  // The set has the status after the registers.
  uint64_t floats[66];
  if (copy_registers(PTRACE_GETREGSET, tid, NT_PRFPREG, floats, sizeof floats) == 0) return false;
  std::memcpy(frame.floats, floats, sizeof frame.floats);
  std::memcpy(frame.float_status, &floats[64], sizeof frame.float_status);
  now.sp = (now.sp - sizeof frame) & ~Word{15};
  return memory.write(now.sp, frame) && set_registers(tid, now);
}

}  // namespace

// The end of the kernel's page of signal returns, or else what follows a file's code in its last
// page. The code stays there, since a thread may still be in it.
Word prepare_detours(const Process& process) {
  const std::span<const uint32_t> code =
      process.is_wide() ? std::span<const uint32_t>(kWideCode) : kNarrowCode;
  const auto put = [&](Word at) {
    const process::Mapping* mapping = process.mapping_at(at);
    return mapping != nullptr && mapping->is_executable &&
           process.write(at, code.data(), code.size_bytes());
  };
  for (const process::Mapping& mapping : process.mappings()) {
    const auto at = static_cast<Word>(mapping.end - code.size_bytes());
    if (mapping.path == "[sigpage]" && put(at)) return at;
  }
  for (const process::Mapping& mapping : process.mappings()) {
    if (mapping.inode == 0 || mapping.offset != 0) continue;
    const std::optional<process::ElfFile> elf = process.elf_at(mapping.start);
    if (!elf || elf->segments().empty()) continue;
    std::optional<uint64_t> bias;
    for (const process::ElfFile::Segment& segment : elf->segments()) {
      if (segment.type != PT_LOAD) continue;
      if (!bias) bias = mapping.start - (segment.address - segment.offset);
      const auto at = static_cast<Word>(*bias + segment.address + segment.size + 3) & ~Word{3};
      if (segment.is_executable && -at % wire::kSmallestPage >= code.size_bytes() && put(at))
        return at;
    }
  }
  return 0;
}

bool Detour::start(pid_t tid, const Process& memory) const {
  Registers now = before;
  std::copy_n(call.r, 6, now.r);
  now.number() = call.number();
  now.pc = code;
  now.sp -= kScratchSize + data_size;
  if (now.is_wide())
    return is_on_whole_stack(memory, before.sp) && start_wide(*this, tid, memory, now);

  constexpr uint32_t kBigEndianState = 0x200;
  if ((before.status & (kIfThenState | kBigEndianState)) != 0) return false;
  NarrowFrame frame{.adds = adds ? 1U : 0U,
                    .cpsr = static_cast<uint32_t>(before.status),
                    .sp = static_cast<uint32_t>(before.sp),
                    .lr = static_cast<uint32_t>(before.link()),
                    .pc = static_cast<uint32_t>(before.pc | (before.is_thumb() ? 1 : 0))};
  std::copy_n(before.r, std::size(frame.r), frame.r);
  if (mask != nullptr) std::memcpy(frame.mask, mask, sizeof frame.mask);
  now.sp -= sizeof frame;
  now.r[8] = mask != nullptr ? now.sp : 0;
  now.status &= ~Word{kThumbState};
  return memory.write(now.sp, frame) && set_registers(tid, now);
}

}  // namespace boardtap::agent::patch
