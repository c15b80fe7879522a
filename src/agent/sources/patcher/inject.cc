#include "agent/sources/patcher/inject.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "agent/sources/patcher/detour.h"
#include "agent/sources/patcher/image.h"
#include "linux/maps.h"
#include "linux/proc.h"

namespace boardtap::agent::patcher {
namespace {

constexpr int64_t kLowestAddress = 0x10000;
constexpr int64_t kStackRoom = 64 << 20;
constexpr int kMaxTries = 8;  // Another thread may take the room first.
constexpr long kLowestError = -4095;

// The start of `size` free bytes between `low` and `high`, or 0. It is as near below `site` as can
// be, or else just above it, unless that is where the heap grows.
Word find_room(const PatchedProcess& process, int64_t site, int64_t low, int64_t high,
               int64_t size) {
  const int64_t page = ::getpagesize();
  const int64_t heap = static_cast<int64_t>(linux::read_stat(process.live_thread()).heap_start);
  low = (std::max(low, kLowestAddress) + page - 1) / page * page;
  high = std::min(high, process.tracee().highest_address) / page * page;
  int64_t below = 0;
  int64_t free = 0;
  bool has_heap = false;
  for (const linux::Mapping& mapping : process.mappings()) {
    const auto next = static_cast<int64_t>(mapping.start);
    const int64_t start = std::max(free, low);
    const int64_t end = std::min(next - (mapping.path == "[stack]" ? kStackRoom : 0), high);
    const bool is_heap = has_heap || (free <= heap && heap < start + size);
    if (end - start >= size && next <= site) below = end - size;
    if (end - start >= size && next > site) {
      return static_cast<Word>(below != 0 ? below : is_heap ? end - size : start);
    }
    free = static_cast<int64_t>(mapping.end);
    has_heap = mapping.path == "[heap]";
  }
  return static_cast<Word>(below);
}

Word whole_pages(size_t size) {
  const auto page = static_cast<size_t>(::getpagesize());
  return (size + page - 1) / page * page;
}

}  // namespace

Status inject(Tracer& tracer, pid_t tid, PatchedProcess& process, const wire::StubImage& image,
              Word bias) {
  const arch::Tracee& tracee = process.tracee();
  Stub stub{0, header_of(image)};
  stub.header.bias = bias;
  const Word data = whole_pages(sizeof(wire::StubState) +
                                size_t{stub.header.thunks} * stub.tracee().stub_slot_size);
  const Word size = data + whole_pages(image.code.size());
  const auto first = static_cast<int64_t>(uint64_t{stub.address_of(patch_of(image, 0))});
  const auto last =
      static_cast<int64_t>(uint64_t{stub.address_of(patch_of(image, stub.header.patches - 1))});
  const int64_t reach = tracee.stub_reach;
  const Word detours = prepare_detours(process);
  if (detours == 0) return Error{"the kernel does not let its code be written to"};
  const auto call = [&](arch::Syscall name, const std::array<Word, 6>& arguments) {
    return tracer.call(process, tid, detours, tracee.number_of(name), arguments);
  };
  const auto check = [](std::optional<long> result) -> Status {
    if (!result) return Error{"none of its threads could be made to map a stub"};
    if (*result >= 0 || *result < kLowestError) return ok();
    return Error{"it cannot map a stub: " + std::string(std::strerror(static_cast<int>(-*result)))};
  };

  for (int tries = 0; tries < kMaxTries; tries++, process = PatchedProcess(process.pid())) {
    const Word start =
        find_room(process, first, last - reach, first + reach, static_cast<int64_t>(size));
    stub.base = start + data;
    const std::optional<std::string> code = relocated(image, stub.base, bias);
    if (start == 0 || !code) break;
    const std::optional<long> mapped =
        call(arch::Syscall::Mmap,
             {start, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, ~Word{0}});
    BOARDTAP_TRY(check(mapped));
    const Word got = tracee.as_word(static_cast<Word>(mapped.value_or(0)));
    if (got != start) {
      BOARDTAP_TRY(check(call(arch::Syscall::Munmap, {got, size})));
      continue;
    }
    BOARDTAP_TRY(check(call(arch::Syscall::Mprotect, {start, data, PROT_READ | PROT_WRITE})));
    // The magic number goes last, since it says that the stub is whole.
    if (!process.write(stub.base + 4, code->data() + 4, code->size() - 4) ||
        !process.write(stub.base, wire::kStubMagic)) {
      return system_error("cannot write its stub");
    }
    process = PatchedProcess(process.pid());
    return ok();
  }
  return Error{"it has no free memory within " + std::to_string(((reach - 1) >> 20) + 1) +
               " MB of the probed code"};
}

}  // namespace boardtap::agent::patcher
