#include "agent/sources/patcher/install.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "agent/sources/patcher/image.h"
#include "base/parse.h"
#include "linux/maps.h"
#include "linux/proc.h"

namespace boardtap::agent::patcher {
namespace {

using wire::StubImage;
using wire::StubPatch;
using wire::StubState;
using Patched = PatchedProcess::Patched;

constexpr Word kMaxStackSearched = 256 << 10;
constexpr int kMaxSweeps = 5;
constexpr int kSweepPauseMs = 20;

uint32_t own_id() { return static_cast<uint32_t>(::getpid()); }

// With `only_unused`, it leaves a counter that is above 0.
void change_semaphores(const PatchedProcess& process, const Stub& stub, int change,
                       bool only_unused) {
  for (uint32_t i = 0; i < stub.header.semaphores; i++) {
    const Word at = stub.address_of(process.word(stub.base + stub.header.semaphore_offset(i)));
    uint16_t count = 0;
    if (process.read(at, count) && count + change >= 0 && (count == 0 || !only_unused)) {
      process.write(at, static_cast<uint16_t>(count + change));
    }
  }
}

void set_triggers(const PatchedProcess& process, const Stub& stub, uint32_t instruction) {
  for (const uint32_t at : stub.header.triggers) {
    if (at != 0 && process.word(stub.base + at) != instruction) {
      process.write(stub.base + at, instruction);
    }
  }
}

// A thread that is between two of the instructions that a branch replaces goes on in the stub.
template <class Number>
bool leave_middle(const Stub& stub, const std::vector<StubPatch>& middles, Number& pc,
                  Number& status) {
  Word moved = status;
  if (!stub.tracee().leave_middle(moved)) return false;
  for (const StubPatch& patch : middles) {
    if (stub.address_of(patch) + 2 != pc) continue;
    pc = static_cast<Number>(stub.base + patch.middle);
    status = static_cast<Number>(moved);
    return true;
  }
  return false;
}

// So does one that a signal handler will return to: its pc and status are side by side on the
// stack.
bool move_threads(Tracer& tracer, const PatchedProcess& process, const Stub& stub) {
  std::vector<StubPatch> middles = process.patches_of(stub);
  std::erase_if(middles, [](const StubPatch& patch) { return patch.middle == 0; });
  if (middles.empty()) return true;
  std::vector<Word> stacks = tracer.sleeping_stacks();
  for (const pid_t tid : tracer.stopped()) {
    Registers now;
    if (!get_registers(tid, now)) continue;
    if (leave_middle(stub, middles, now.pc(), now.status()) && !set_registers(tid, now))
      return false;
    stacks.push_back(now.sp());
  }
  for (Word sp : stacks) {
    sp &= ~Word{3};
    // A thread may be newer than the list of mappings. A short read leaves zeros.
    const linux::Mapping* stack = process.mapping_at(sp);
    const uint64_t size = stack != nullptr ? stack->end - sp : kMaxStackSearched;
    std::vector<uint32_t> words(static_cast<size_t>(std::min<uint64_t>(size, kMaxStackSearched)) /
                                4);
    process.read(sp, words.data(), words.size() * 4);
    for (size_t i = 0; i + 1 < words.size(); i++) {
      if (leave_middle(stub, middles, words[i], words[i + 1])) {
        process.write(sp + 4 * i, &words[i], 8);
      }
    }
  }
  return true;
}

// The list only ever runs upwards, so it is whole after each write.
void link_stubs(PatchedProcess& process) {
  const std::vector<Stub>& stubs = process.stubs();
  uint64_t next = 0;
  for (size_t i = stubs.size(); i-- > 0;) {
    if (stubs[i].state.next != next) {
      process.write(stubs[i].state_at(offsetof(StubState, next)), next);
    }
    next = stubs[i].base;
  }
  for (const Stub& stub : stubs) {
    if (stub.state.first != next) process.write(stub.state_at(offsetof(StubState, first)), next);
  }
}

bool is_wanted(const Stub& stub, bool own) {
  if (stub.state.owner == own_id()) return !own;
  const auto owner = static_cast<pid_t>(stub.state.owner);
  return owner != 0 && linux::status_text(owner, "Name") == kPatcherName && !has_ended(owner);
}

// The guard stays while an exception could meet a thunk.
bool is_guard_wanted(PatchedProcess& process, bool own) {
  return std::ranges::any_of(process.stubs(), [&](Stub& stub) {
    process.read(stub.state_at(0), stub.state);
    return stub.state.calls != 0 || stub.state.token != 0 || is_wanted(stub, own);
  });
}

Status restore(Tracer& tracer, const PatchedProcess& process, const Stub& stub) {
  if (process.patched(stub) == Patched::None) return ok();
  const std::vector<StubPatch> patches = process.patches_of(stub);
  for (size_t i = patches.size(); i-- > 0;) {
    BOARDTAP_TRY(tracer.keep_still(process));
    const Word at = stub.address_of(patches[i]);
    if (process.word(at) == stub.branch_of(patches[i])) process.write(at, patches[i].original);
  }
  change_semaphores(process, stub, -1, false);
  return ok();
}

Error changed(const StubImage& image, const StubPatch& patch) {
  return {"its code at " + hexadecimal(arch::code_address(patch.address)) + " in " + image.path +
          " has been changed, as by a debugger or another run of boardtap"};
}

// Gives whether another look may find more to do.
bool sweep_one(Tracer& tracer, pid_t pid, bool& has_restored) {
  tracer.catch_up();
  PatchedProcess process(pid);
  bool has_patches = false;
  bool has_guard = false;
  bool is_in_use = false;
  for (Stub& stub : process.stubs()) {
    if (stub.header.is_guard != 0) {
      has_guard |= process.patched(stub) != Patched::None;
    } else if (is_wanted(stub, true)) {
      is_in_use = true;
    } else {
      if (stub.state.owner != 0) switch_off(process, stub);
      has_patches |= process.patched(stub) != Patched::None;
    }
  }
  if (has_patches || (has_guard && !is_guard_wanted(process, true))) {
    if (process.tracee().patches_atomically || tracer.hold(process)) {
      has_restored |= static_cast<bool>(take_out(tracer, process, true));
    }
    tracer.release();
  }
  return has_patches || (has_guard && !is_in_use);
}

}  // namespace

Status switch_on(PatchedProcess& process, Stub& stub, const StubImage& image, uint32_t token) {
  const bool is_own = stub.state.owner == own_id();
  if (!is_own && is_wanted(stub, false)) return changed(image, patch_of(image, 0));
  link_stubs(process);
  // The first write to a page copies it, and may have to read it from storage.
  uint32_t page = UINT32_MAX;
  for (uint32_t i = 0; i < stub.header.patches && !process.tracee().patches_atomically; i++) {
    const StubPatch patch = patch_of(image, i);
    const uint32_t before = std::exchange(page, patch.address / wire::kSmallestPage);
    if (page != before && process.word(stub.address_of(patch)) == patch.original) {
      process.write(stub.address_of(patch), patch.original);
    }
  }
  if (image.is_guard) return ok();
  if (process.patched(stub) == Patched::None) change_semaphores(process, stub, 1, is_own);
  set_triggers(process, stub, stub.tracee().trap_instruction);
  stub.state.token = token;
  stub.state.owner = own_id();
  process.write(stub.state_at(0), &stub.state, offsetof(StubState, calls));
  return ok();
}

Status add_branches(Tracer& tracer, const PatchedProcess& process, const Stub& stub,
                    const StubImage& image) {
  std::vector<StubPatch> missing;
  for (uint32_t i = 0; i < stub.header.patches; i++) {
    BOARDTAP_TRY(tracer.keep_still(process));
    const StubPatch patch = patch_of(image, i);
    const uint32_t word = process.word(stub.address_of(patch));
    if (word == patch.original) {
      missing.push_back(patch);
    } else if (word != stub.branch_of(patch)) {
      return changed(image, patch);
    }
  }
  std::optional<uint32_t> moved_in;
  for (const StubPatch& patch : missing) {
    BOARDTAP_TRY(tracer.keep_still(process));
    // Threads may have run between one hold and the next.
    while (std::exchange(moved_in, tracer.holds()) != tracer.holds()) {
      if (!move_threads(tracer, process, stub)) return system_error("cannot move a thread");
      BOARDTAP_TRY(tracer.keep_still(process));
    }
    if (!process.write(stub.address_of(patch), stub.branch_of(patch))) {
      return system_error("cannot write to its code");
    }
  }
  return ok();
}

void switch_off(const PatchedProcess& process, Stub& stub) {
  stub.state.token = stub.state.owner = 0;
  process.write(stub.state_at(0), &stub.state, offsetof(StubState, calls));
}

bool silence(PatchedProcess& process) {
  bool was_on = false;
  for (const Stub& stub : process.stubs()) {
    if (stub.tracee().cpu.has_uprobes || stub.header.is_guard != 0) continue;
    set_triggers(process, stub, stub.tracee().nop_instruction);
    if (stub.state.owner != own_id() || stub.state.token == 0) continue;
    process.write(stub.state_at(offsetof(StubState, token)), uint32_t{0});
    was_on = true;
  }
  return was_on;
}

Status take_out(Tracer& tracer, PatchedProcess& process, bool own) {
  for (Stub& stub : process.stubs()) {
    if (stub.header.is_guard != 0 || is_wanted(stub, own)) continue;
    switch_off(process, stub);
    BOARDTAP_TRY(restore(tracer, process, stub));
  }
  if (!own || is_guard_wanted(process, own)) return ok();
  for (const Stub& stub : process.stubs()) BOARDTAP_TRY(restore(tracer, process, stub));
  return ok();
}

// A process may fork while it is swept, and its calls in progress take a moment to return.
bool sweep(Tracer& tracer) {
  bool has_restored = false;
  bool has_more = true;
  int rounds = 0;
  std::vector<uint32_t> left;
  tracer.repeat([&] {
    if (left.empty()) {
      if (!std::exchange(has_more, false) || rounds == kMaxSweeps) return false;
      if (rounds++ > 1) ::poll(nullptr, 0, kSweepPauseMs);
      left = linux::process_ids();
      std::ranges::reverse(left);
    }
    if (left.empty()) return false;
    has_more |= sweep_one(tracer, static_cast<pid_t>(left.back()), has_restored);
    left.pop_back();
    // One that was blocked when it was held has stopped since.
    while (const Tracer::Thread* late = tracer.next_stopped()) {
      tracer.resume(late->tid, PTRACE_DETACH);
    }
    return true;
  });
  return has_restored;
}

}  // namespace boardtap::agent::patcher
