// The stubs by which code is probed, as the host makes them and as they lie in a process.
// docs/internals/stub.md explains the whole.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace boardtap::wire {

// A stub in 32-bit code enters the kernel by this system call. ARM's private calls up to 0xf07ff
// are defined to fail with ENOSYS, and pass through a function that ordinary calls never reach.
// The kprobe on that function is the trigger of those stubs: see Site::is_stub_trigger.
inline constexpr uint32_t kStubCall = 0xf07b7;
inline constexpr uint32_t kStubCallRegister = 7;
inline constexpr uint32_t kStubSelectorRegister = 12;

// At the call, ip holds the run's token plus a selector: the handler's number, and above that the
// number of its CaptureProbe. So a run is deaf to the stubs of others. In AArch64 code, that is the
// upper half of UserProbe::selector_register, whose lower half tells one thunk from another.
inline constexpr uint32_t kSelectorProbeShift = 16;
inline constexpr uint32_t kMaxSelectors = 1U << 30;
inline constexpr uint32_t kTokenFactor = 0x1e3779b1;
constexpr uint32_t stub_token(uint32_t agent) { return agent * kTokenFactor >> 2 | 1; }
// A CaptureProbe of 32-bit stubs starts with the kernel's pointer to the registers, and then these.
inline constexpr uint32_t kCallFetch = 1;
inline constexpr uint32_t kSelectorFetch = 2;
inline constexpr uint32_t kUprobeSelectorFetch = 0;  // That of a uprobe stub starts with this.

// In a process, a stub is two anonymous mappings. The writable one ends with the CPU's StubSlot for
// each thunk, last first, and a StubState. The executable one follows it, and starts with a
// StubHeader. With those, any later run can take the stub's patches out.
struct StubState {
  uint32_t token;  // 0 turns the stub off.
  uint32_t owner;  // The process that will take its patches out, or 0.
  uint32_t calls;  // Those that have a thunk for their return address, or had at a longjmp.
  uint32_t unused;
  uint64_t first;  // The process's stubs are a list, by rising address.
  uint64_t next;   // 0 at its end.
};

inline constexpr uint32_t kStubMagic = 0x32537442;
inline constexpr uint32_t kThunksOffset = 1024;  // A thunk is one instruction.
inline constexpr uint32_t kSmallestPage = 4096;
// The guard maps so many bytes for a moment, as code that cannot be read, to have the patcher look.
inline constexpr uint32_t kDropSignSize = 0x30000;

// A marker's 16-bit counter.
struct StubSemaphore {
  uint32_t address;  // The link address.
  uint32_t offset;   // In the file.
};

// Four bytes of the file that become a branch.
struct StubPatch {
  uint32_t address;  // The link address, with the Thumb bit.
  uint32_t original;
  uint32_t entry;  // Where the branch goes, from the header.
  // Where a thread goes on that has stopped in the middle of the four bytes. 0 if none can.
  uint32_t middle;
};

struct StubHeader {
  uint32_t magic;
  uint32_t word_size;
  uint32_t hash[2];  // Of the image. A stub can never be unmapped, so an equal one is used again.
  uint64_t bias;     // What the process adds to the file's link addresses.
  uint64_t code_start;  // The pages from the first patch to the last lie between these.
  uint64_t code_end;
  uint32_t is_guard;
  uint32_t thunks;
  uint32_t patches_offset;  // Of the StubPatches, by rising address. The semaphores follow them.
  uint32_t patches;
  uint32_t semaphores;
  uint32_t confined_selector;  // Of the handler that hears of seccomp.
  uint32_t lost_selectors[2];  // A list: the handler that hears of a full table of thunks.
  // An entry of .ARM.exidx for the thunks. In AArch64 code, the first is the offset of a
  // dl_phdr_info for them.
  uint32_t unwinding[2];
  uint32_t triggers[4];  // The offsets of its system calls, or 0.

  uint32_t semaphore_offset(uint32_t which) const {
    return patches_offset + patches * uint32_t{sizeof(StubPatch)} +
           which * uint32_t{sizeof(StubSemaphore)};
  }
};

// What the agent adds to a pointer in a stub's code.
struct StubRelocation {
  enum class Kind : uint8_t {
    Bias,
    Own,     // The address of the stub.
    Branch,  // The bias, to four bytes that then become a branch to the sum.
  };
  uint32_t at = 0;
  Kind kind = Kind::Bias;
};

inline constexpr uint32_t kNoGuard = UINT32_MAX;

// The stub for one file. A process gets the first that is meant for it.
struct StubImage {
  std::string path;
  std::string build_id;
  bool is_library = false;
  uint32_t header_address = 0;  // The link address of the ELF header.
  uint32_t first_offset = 0;    // Where the first patch is in the file.
  std::string code;
  std::vector<StubRelocation> relocations;
  std::string program;         // If not empty, only for processes that run this file.
  std::vector<uint32_t> pids;  // Always for these processes.
  bool is_only_for_pids = false;
  // The image that hooks the process's C library, for exceptions and seccomp.
  uint32_t guard = kNoGuard;
  bool is_guard = false;
  std::string why_unguarded;  // Against seccomp, if it is.
};

struct StubPlan {
  std::vector<StubImage> images;
  // For 32-bit code: whether the kernel has seccomp, and where kprobes see a thread ask for it.
  bool has_seccomp = false;
  std::vector<std::string> seccomp_sites;

  bool empty() const { return images.empty(); }
};

}  // namespace boardtap::wire
