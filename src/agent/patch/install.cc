#include "agent/patch/install.h"

#include <elf.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "agent/capture/threads.h"
#include "agent/kernel/read_fault.h"
#include "agent/liveness.h"
#include "agent/patch/exec_lock.h"

namespace boardtap::agent::patch {
namespace {

using process::Mapping;
using wire::StubImage;
using wire::StubPatch;
using wire::StubState;

constexpr uint32_t kMmap2 = 192;
constexpr uint32_t kMprotect = 125;
constexpr uint32_t kLowestError = 0xfffff000;

constexpr int64_t kThumbReach = (16 << 20) - 8;
constexpr int64_t kLowestAddress = 0x10000;
constexpr int64_t kHighestAddress = 0xffff0000;
constexpr int64_t kStackRoom = 64 << 20;
constexpr uint32_t kSmallestPage = 4096;
constexpr uint32_t kMostStackSearched = 256 << 10;
constexpr uint32_t kModeMask = 0x1f;
constexpr uint32_t kUserMode = 0x10;
constexpr int kMostSweeps = 5;
constexpr int kSweepPauseMs = 20;

struct Semaphore {
  uint32_t address;
  uint32_t offset;
};

template <class T>
T read_image(const StubImage& image, size_t at) {
  T value;
  std::memcpy(&value, image.code.data() + at, sizeof value);
  return value;
}

uint32_t semaphore_offset(const wire::StubHeader& header, uint32_t which) {
  return header.patches_offset + header.patches * uint32_t{sizeof(StubPatch)} +
         which * uint32_t{sizeof(Semaphore)};
}

void change_semaphores(const Process& process, const Stub& stub, int change) {
  for (uint32_t i = 0; i < stub.header.semaphores; i++) {
    const uint32_t at =
        process.word(stub.base + semaphore_offset(stub.header, i)) + stub.header.bias;
    uint16_t count = 0;
    if (process.read(at, count) && count + change >= 0) {
      process.write(at, static_cast<uint16_t>(count + change));
    }
  }
}

// Executable bytes that nothing uses: the end of the kernel's page of signal returns, or else what
// follows a file's code in its last page.
uint32_t find_cave(const Process& process) {
  const auto is_usable = [&](uint32_t at) {
    const Mapping* mapping = process.mapping_at(at);
    return mapping != nullptr && mapping->is_executable && process.write(at, process.word(at));
  };
  for (const Mapping& mapping : process.mappings()) {
    const auto at = static_cast<uint32_t>(mapping.end - Tracer::kCaveSize);
    if (mapping.path == "[sigpage]" && is_usable(at)) return at;
  }
  for (const Mapping& mapping : process.mappings()) {
    if (!mapping.is_executable || mapping.inode == 0 || mapping.offset != 0) continue;
    const std::optional<process::ElfFile> elf = process.elf_at(mapping.start);
    if (!elf) continue;
    for (const process::ElfFile::Segment& segment : elf->segments()) {
      const auto at = static_cast<uint32_t>(mapping.start + segment.size + 3) & ~3U;
      if (segment.type == PT_LOAD && segment.offset == 0 &&
          -at % kSmallestPage >= Tracer::kCaveSize && is_usable(at)) {
        return at;
      }
    }
  }
  return 0;
}

// Where the heap starts, which is the 47th field.
int64_t heap_start(pid_t pid) {
  const MayWaitForExec reading;
  const Result<std::string> text = read_file("/proc/" + std::to_string(pid) + "/stat", 4096);
  size_t at = text ? text->rfind(')') : std::string::npos;
  for (int field = 2; field < 47 && at != std::string::npos; field++) at = text->find(' ', at + 1);
  return at != std::string::npos ? std::strtoll(&(*text)[at], nullptr, 10) : 0;
}

// The start of `size` free bytes between `low` and `high`, or 0. It is as near below `site` as can
// be, or else just above it, unless that is where the heap grows.
uint32_t find_room(const Process& process, int64_t site, int64_t low, int64_t high, int64_t size) {
  const int64_t page = ::getpagesize();
  const int64_t heap = heap_start(process.pid());
  low = (std::max(low, kLowestAddress) + page - 1) / page * page;
  high = std::min(high, kHighestAddress) / page * page;
  int64_t below = 0;
  int64_t free = 0;
  bool has_heap = false;
  for (const Mapping& mapping : process.mappings()) {
    const auto next = static_cast<int64_t>(mapping.start);
    const int64_t start = std::max(free, low);
    const int64_t end = std::min(next - (mapping.path == "[stack]" ? kStackRoom : 0), high);
    const bool is_heap = has_heap || (free <= heap && heap < start + size);
    if (end - start >= size && next <= site) below = end - size;
    if (end - start >= size && next > site) {
      return static_cast<uint32_t>(below != 0 ? below : is_heap ? end - size : start);
    }
    free = static_cast<int64_t>(mapping.end);
    has_heap = mapping.path == "[heap]";
  }
  return static_cast<uint32_t>(below);
}

Result<Stub> inject(Tracer& tracer, const Process& process, const StubImage& image, uint32_t bias) {
  Stub stub{0, header_of(image)};
  stub.header.bias = bias;
  const auto page = static_cast<size_t>(::getpagesize());
  const auto whole_pages = [&](size_t size) {
    return static_cast<uint32_t>((size + page - 1) / page * page);
  };
  const uint32_t data =
      whole_pages(sizeof(StubState) + stub.header.thunks * sizeof(wire::StubSlot));
  const uint32_t size = data + whole_pages(image.code.size());
  const int64_t first = stub.address_of(patch_of(image, 0));
  const int64_t last = stub.address_of(patch_of(image, stub.header.patches - 1));
  const uint32_t start = find_room(process, first, last - kThumbReach, first + kThumbReach, size);
  if (start == 0) return Error{"it has no free memory within 16 MB of the probed code"};
  const uint32_t cave = find_cave(process);
  if (cave == 0) return Error{"the kernel does not let its code be written to"};

  std::optional<uint32_t> mapped;
  std::optional<uint32_t> opened;
  for (size_t i = 0; i < tracer.threads().size() && !opened; i++) {
    const Tracer::Thread thread = tracer.threads()[i];
    if (!thread.is_held || thread.stop == 0) continue;
    if (!mapped) {
      mapped = tracer.call(
          process, thread.tid, cave, kMmap2,
          {start, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, UINT32_MAX, 0});
    }
    if (!mapped) continue;
    if (*mapped != start) break;
    opened =
        tracer.call(process, thread.tid, cave, kMprotect, {start, data, PROT_READ | PROT_WRITE});
  }
  const uint32_t failure = std::max(mapped.value_or(0), opened.value_or(0));
  if (failure >= kLowestError) {
    return Error{"it cannot map a stub: " + std::string(std::strerror(static_cast<int>(-failure)))};
  }
  if (!opened) return Error{"none of its threads could be made to map a stub"};

  std::string code = image.code;
  for (const uint32_t at : image.relocations) {
    const uint32_t address = read_image<uint32_t>(image, at) + bias;
    std::memcpy(&code[at], &address, sizeof address);
  }
  // The magic number goes last, since it says that the stub is whole.
  stub.base = start + data;
  if (!process.write(stub.base + 4, &code[4], code.size() - 4) ||
      !process.write(stub.base, wire::kStubMagic)) {
    return system_error("cannot write its stub");
  }
  return stub;
}

// A thread that is between two of the instructions that a branch replaces goes on in the stub.
bool leave_middle(const Stub& stub, const StubImage& image, uint32_t& pc, uint32_t& cpsr) {
  if ((cpsr & (kModeMask | kThumbState)) != (kUserMode | kThumbState)) return false;
  for (uint32_t i = 0; i < stub.header.patches; i++) {
    const StubPatch patch = patch_of(image, i);
    if (patch.middle == 0 || stub.address_of(patch) + 2 != pc) continue;
    pc = stub.base + patch.middle;
    cpsr &= ~kIfThenState;
    return true;
  }
  return false;
}

// So does one that a signal handler will return to: its pc and cpsr are side by side on the stack.
bool move_threads(Tracer& tracer, const Process& process, const Stub& stub,
                  const StubImage& image) {
  for (const Tracer::Thread& thread : tracer.threads()) {
    if (!thread.is_held) continue;
    Registers now{.sp = thread.blocked_sp};
    if (thread.stop != 0 && get_registers(thread.tid, now) &&
        leave_middle(stub, image, now.pc, now.cpsr) && !set_registers(thread.tid, now)) {
      return false;
    }
    const uint32_t sp = now.sp & ~3U;
    const Mapping* stack = process.mapping_at(sp);
    if (stack == nullptr) continue;
    std::vector<uint32_t> words(
        static_cast<size_t>(std::min<uint64_t>(stack->end - sp, kMostStackSearched) / 4));
    process.read(sp, words.data(), words.size() * 4);
    for (uint32_t i = 0; i + 1 < words.size(); i++) {
      if (leave_middle(stub, image, words[i], words[i + 1]))
        process.write(sp + 4 * i, &words[i], 8);
    }
  }
  return true;
}

// The list only ever runs upwards, so it is whole after each write.
void link_stubs(Process& process) {
  const std::vector<Stub>& stubs = process.stubs();
  uint32_t next = 0;
  for (size_t i = stubs.size(); i-- > 0;) {
    process.write(stubs[i].state_at(offsetof(StubState, next)), next);
    next = stubs[i].base;
  }
  for (const Stub& stub : stubs) process.write(stub.state_at(offsetof(StubState, first)), next);
}

bool is_wanted(const Stub& stub, bool own) {
  const auto owner = static_cast<pid_t>(stub.state.owner);
  if (owner == ::getpid()) return !own;
  return owner != 0 && status_of(owner, "Name") == kPatcherName &&
         !status_of(owner, "State").starts_with('Z');
}

// The guard stays while an exception could meet a thunk.
bool is_guard_wanted(Process& process, bool own) {
  return std::ranges::any_of(process.stubs(), [&](const Stub& stub) {
    return stub.state.calls != 0 || stub.state.token != 0 || is_wanted(stub, own);
  });
}

void switch_off(const Process& process, Stub& stub) {
  stub.state.token = stub.state.owner = 0;
  process.write(stub.state_at(0), &stub.state, offsetof(StubState, calls));
}

void restore(const Process& process, const Stub& stub) {
  if (!process.is_patched(stub)) return;
  for (uint32_t i = stub.header.patches; i-- > 0;) {
    StubPatch patch{};
    process.read(stub.base + stub.header.patches_offset + i * uint32_t{sizeof patch}, patch);
    const uint32_t at = stub.address_of(patch);
    if (process.word(at) == stub.branch_of(patch)) process.write(at, patch.original);
  }
  change_semaphores(process, stub, -1);
}

// Gives whether another look may find more to do.
bool sweep_one(Tracer& tracer, pid_t pid, bool& has_restored) {
  keep_alive();
  Process process(pid);
  bool has_patches = false;
  bool has_guard = false;
  bool is_in_use = false;
  for (Stub& stub : process.stubs()) {
    if (stub.header.is_guard != 0) {
      has_guard |= process.is_patched(stub);
    } else if (is_wanted(stub, true)) {
      is_in_use = true;
    } else {
      if (stub.state.owner != 0) switch_off(process, stub);
      has_patches |= process.is_patched(stub);
    }
  }
  if (has_patches || (has_guard && !is_guard_wanted(process, true))) {
    if (tracer.hold(pid)) {
      Process held(pid);
      take_out(held, true);
      has_restored = true;
    }
    tracer.release();
  }
  return has_patches || (has_guard && !is_in_use);
}

}  // namespace

wire::StubHeader header_of(const StubImage& image) {
  return read_image<wire::StubHeader>(image, 0);
}

StubPatch patch_of(const StubImage& image, uint32_t which) {
  const auto table = read_image<uint32_t>(image, offsetof(wire::StubHeader, patches_offset));
  return read_image<StubPatch>(image, table + which * sizeof(StubPatch));
}

bool is_valid(const StubImage& image) {
  if (image.code.size() < sizeof(wire::StubHeader)) return false;
  const wire::StubHeader header = header_of(image);
  const uint64_t end = header.patches_offset + uint64_t{header.patches} * sizeof(StubPatch) +
                       uint64_t{header.semaphores} * sizeof(Semaphore);
  return header.patches > 0 && end <= image.code.size() && header.thunks < image.code.size() &&
         std::ranges::all_of(image.relocations,
                             [&](uint32_t at) { return at <= image.code.size() - 4; });
}

Stub* find_stub(Process& process, const StubImage& image, uint32_t bias) {
  const wire::StubHeader header = header_of(image);
  for (Stub& stub : process.stubs()) {
    if (stub.header.bias == bias && std::ranges::equal(stub.header.hash, header.hash)) return &stub;
  }
  return nullptr;
}

bool has_semaphores_mapped(const Process& process, const StubImage& image, uint32_t bias) {
  const wire::StubHeader header = header_of(image);
  if (header.semaphores == 0) return true;
  const auto first = read_image<Semaphore>(image, semaphore_offset(header, 0));
  const Mapping* data = process.mapping_at(first.address + bias);
  return data != nullptr && !data->is_executable &&
         data->offset + (first.address + bias - data->start) == first.offset;
}

Status install(Tracer& tracer, Process& process, const StubImage& image, uint32_t bias,
               uint32_t token) {
  const Stub* found = find_stub(process, image, bias);
  const wire::StubHeader header = header_of(image);
  for (uint32_t i = 0; i < header.patches; i++) {
    const StubPatch patch = patch_of(image, i);
    const uint32_t word = process.word((patch.address & ~1U) + bias);
    const bool is_shared =
        header.is_guard != 0 && found != nullptr && word == found->branch_of(patch);
    if (word != patch.original && !is_shared) {
      return Error{"its code at " + hexadecimal(patch.address & ~1U) + " in " + image.path +
                   " has been changed, as by a debugger or another run of boardtap"};
    }
  }
  if (found == nullptr) {
    BOARDTAP_TRY(inject(tracer, process, image, bias));
    process = Process(process.pid());
    found = find_stub(process, image, bias);
    if (found == nullptr) return Error{"its stub has gone"};
  }
  const Stub& stub = *found;
  link_stubs(process);
  if (!move_threads(tracer, process, stub, image)) return system_error("cannot move a thread");
  if (header.is_guard == 0) {
    const uint32_t owned[] = {token, static_cast<uint32_t>(::getpid())};
    process.write(stub.state_at(0), owned);
    change_semaphores(process, stub, 1);
  }
  for (uint32_t i = 0; i < header.patches; i++) {
    const StubPatch patch = patch_of(image, i);
    if (!process.write(stub.address_of(patch), stub.branch_of(patch))) {
      return system_error("cannot write to its code");
    }
  }
  return ok();
}

void take_out(Process& process, bool own) {
  for (Stub& stub : process.stubs()) {
    if (stub.header.is_guard != 0 || is_wanted(stub, own)) continue;
    switch_off(process, stub);
    restore(process, stub);
  }
  if (!own || is_guard_wanted(process, own)) return;
  for (const Stub& stub : process.stubs()) restore(process, stub);
}

// A process may fork while it is swept, and its calls in progress take a moment to return.
bool sweep(Tracer& tracer) {
  bool has_restored = false;
  for (int round = 0; round < kMostSweeps; round++) {
    bool has_more = false;
    for (const uint32_t pid : capture::ids_in_proc("")) {
      has_more |= sweep_one(tracer, static_cast<pid_t>(pid), has_restored);
    }
    if (!has_more) break;
    if (round > 0) ::poll(nullptr, 0, kSweepPauseMs);
  }
  return has_restored;
}

}  // namespace boardtap::agent::patch
