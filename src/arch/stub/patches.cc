#include "arch/stub/patches.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "arch/stub/wide_patches.h"

namespace boardtap::arch::stub {
namespace {

using Kind = Instruction::Kind;
using wire::kSmallestPage;
using Reason = std::optional<std::string>;

constexpr uint32_t kMaxIfThenLength = 14;  // From an IT instruction to the last that it governs.
constexpr uint32_t kMaxExclusiveLength = 48;
constexpr uint32_t kPrologue = 96;
constexpr size_t kMaxTailCalls = 64;

// Without leading underscores.
constexpr std::string_view kReturnTwice[] = {"setjmp",  "sigsetjmp",  "vfork",
                                             "savectx", "getcontext", "libc_vfork"};
constexpr std::string_view kKnowCaller[] = {"dlopen",          "dlmopen",     "dlsym",
                                            "dlvsym",          "mcount",      "gnu_mcount_nc",
                                            "dl_iterate_phdr", "dlsym_time64"};
constexpr std::string_view kNotCalled[] = {"dl_runtime_resolve", "dl_runtime_profile",
                                           "gnu_thumb1_case_",   "restore_core_regs",
                                           "dl_tlsdesc",         "OUTLINED_FUNCTION"};
constexpr const char* kReads = "reads its return address, which a return probe replaces";
constexpr const char* kBigEndian = "a SETEND may have made the CPU big-endian there";

Reason why_unmovable(const Instruction& it) {
  if (it.is_movable()) return std::nullopt;
  if (it.kind == Kind::SystemCall) return "a thread may be waiting in the system call there";
  if (it.kind == Kind::LoadExclusive) return "an atomic operation starts there";
  return "an instruction there cannot run at another address";
}

bool is_padding(const Instruction& it) { return it.bits == 0xbf00 || it.bits == 0x46c0; }

bool stores_exclusive(const Instruction& it, bool is_thumb) {
  return is_thumb ? (it.bits & 0xff700000) == 0xe8400000 : (it.bits & 0x0f9000f0) == 0x01800090;
}

// Whether it copies lr to another register.
bool copies_link(const Instruction& it, bool is_thumb) {
  return is_thumb ? (it.bits & 0xffffff78) == 0x4670
                  : (it.bits & 0x0fff0fff) == 0x01a0000e && it.kind != Kind::Leave;
}

// May be true of more.
bool may_change_link(const Instruction& it, bool is_thumb) {
  if (it.is_call()) return true;
  if (!is_thumb) return (it.bits >> 12 & 15) == Lr && (it.bits & 0x0fff0000) != 0x052d0000;
  if (it.size == 2) return (it.bits & 0xfd87) == 0x4486;
  const bool is_push = it.bits >> 16 == 0xe92d || it.bits >> 16 == 0xf84d;
  return !is_push && ((it.bits >> 12 & 15) == Lr || (it.bits >> 8 & 15) == Lr);
}

// Calls `visit` on a function's instructions, until that returns false.
template <class Visit>
void walk(const CodeFile& file, uint32_t address, uint32_t most, const Visit& visit) {
  uint32_t size = 0;
  for (const Function* function : file.functions_at(address)) size = std::max(size, function->size);
  std::vector<uint32_t> literals;
  for (uint32_t at = 0; at < std::min(size, most);) {
    const std::optional<Instruction> it = file.instruction(address + at);
    if (!it) return;
    if (std::ranges::count(literals, it->address) > 0) {
      at += 4;
      continue;
    }
    if (!visit(*it)) return;
    if (it->kind == Kind::Load) literals.push_back(it->target);
    at += it->size;
  }
}

std::string_view bare(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('_'), name.size()));
}

// What a function, or an entry of the PLT, does that a thunk would upset. Null if nothing.
const char* habit_at(const CodeFile& file, uint32_t address) {
  std::vector<std::string_view> names{file.import_at(address)};
  for (const Function* function : file.functions_at(address)) names.emplace_back(function->name);
  for (const std::string_view name : names) {
    if (std::ranges::count(kReturnTwice, bare(name)) > 0) return "returns twice";
    if (std::ranges::count(kKnowCaller, bare(name)) > 0) return kReads;
  }
  const bool is_thumb = address % 2 == 1;
  bool copies = false;
  walk(file, address, kPrologue, [&](const Instruction& it) {
    copies = copies_link(it, is_thumb);
    return !copies && !may_change_link(it, is_thumb);
  });
  // A thunk is ARM code, and Thumb's `mov pc, lr` stays in Thumb.
  walk(file, address, is_thumb ? UINT32_MAX : 0, [&](const Instruction& it) {
    copies |= it.bits == 0x46f7;
    return !copies;
  });
  return copies ? kReads : nullptr;
}

}  // namespace

bool Patches::is_reached_otherwise(uint32_t address, bool is_entry) const {
  return file_.is_jumped_to(address) || (!is_entry && file_.is_pointed_at(address));
}

Reason Patches::make(uint32_t address, bool is_entry, Patch& patch) const {
  patch = {address % 2 == 1, file_.word(address & ~1U).value_or(0)};
  const uint32_t start = address & ~1U;
  uint32_t governed = 0;
  for (uint32_t at = 0; at < 4 || governed > 0; at += patch.moved.back().size) {
    const std::optional<Instruction> it = file_.instruction(address + at);
    if (!it) return "it is outside the file's code";
    if (at == 2 && is_reached_otherwise(it->address, is_entry)) {
      return std::string(file_.is_jumped_to(it->address) ? "a jump lands" : "a jump may land") +
             " among the four bytes that a probe replaces";
    }
    if (at == 2 && !patch.moved[0].falls_through() && !is_padding(*it)) {
      return "its code ends before the four bytes that a probe replaces";
    }
    if (at == 2 && patch.moved[0].is_call()) {
      return "a call returns among the four bytes that a probe replaces";
    }
    if (Reason why = why_unmovable(*it)) return why;
    patch.may_be_big_endian |=
        file_.may_be_big_endian(it->address) || file_.may_be_big_endian(it->end());
    if (governed > 0 && it->kind == Kind::IfThen) return "it is not code";
    governed = it->kind == Kind::IfThen ? it->governed() : governed - std::min(governed, 1U);
    patch.moved.push_back(*it);
  }
  // Moved code finds addresses in words of the stub's.
  const auto loads_address = [](const Instruction& it) {
    return it.kind != Kind::Plain && it.kind != Kind::Leave && it.kind != Kind::IfThen;
  };
  if (patch.may_be_big_endian && std::ranges::any_of(patch.moved, loads_address)) return kBigEndian;
  // A write to two pages can be cut short between them.
  if (start % kSmallestPage > kSmallestPage - 4) return "its first four bytes lie in two pages";
  return why_not_beside_hooks(patch);
}

Reason Patches::why_not_beside_hooks(const Patch& patch) const {
  const auto overlaps = [&](const Patch& other) {
    return patch.address() < other.end() && other.address() < patch.end();
  };
  return std::ranges::any_of(reserved_, overlaps) ? Reason(kHookIsThere) : std::nullopt;
}

Reason Patches::why_not_inside(uint32_t address) const {
  const bool is_thumb = address % 2 == 1;
  bool is_stored = false;
  for (uint32_t back = is_thumb ? 2 : 4; back <= kMaxExclusiveLength; back += is_thumb ? 2 : 4) {
    if (is_thumb && !file_.starts_instruction(address - back)) continue;
    const std::optional<Instruction> it = file_.instruction(address - back);
    if (!it) break;
    is_stored |= stores_exclusive(*it, is_thumb);
    // Entering the kernel there would make the store fail for ever.
    if (it->kind == Kind::LoadExclusive && !is_stored) return "it is inside an atomic operation";
    if (it->kind != Kind::IfThen || back > kMaxIfThenLength) continue;
    uint32_t end = it->end();
    for (uint32_t i = 0; i < it->governed(); i++) {
      end = decode_thumb(end, file_.word(end).value_or(0)).end();
    }
    if (address < end) return "it is a conditional instruction in an IT block";
  }
  return std::nullopt;
}

// Whether the only way to `address` is through the stub of `patch`.
bool Patches::leads_to(const Patch& patch, uint32_t address) const {
  const auto before = std::ranges::find(patch.moved, address & ~1U, &Instruction::end);
  return patch.is_thumb && address % 2 == 1 && before != patch.moved.end() &&
         before->falls_through() && !before->is_call() && !is_reached_otherwise(address, false);
}

Reason Patches::add(const Probe& probe) {
  if (file_.is_wide()) {
    Patch patch;
    Reason why = make_wide_patch(file_, probe, patch);
    if (!why) why = why_not_beside_hooks(patch);
    if (!why) patches_.push_back(std::move(patch));
    return why;
  }
  const uint32_t start = probe.address & ~1U;
  const bool is_thumb = probe.address != start;
  if (is_thumb && !has_thumb2_) return "it is Thumb code, and this CPU has no long Thumb branch";
  if (!is_thumb && start % 4 != 0) return "it is not at an instruction";
  if (Reason why = probe.is_entry ? std::nullopt : why_not_inside(probe.address)) return why;

  const uint32_t taken = patches_.empty() ? 0 : patches_.back().end();
  Patch patch;
  Reason why = start < taken ? "it is among the bytes that another probe replaces"
                             : make(probe.address, probe.is_entry, patch);
  if (why && !probe.is_entry && !patches_.empty() && leads_to(patches_.back(), probe.address)) {
    patches_.back().probes.push_back(probe);
    return std::nullopt;
  }
  // The instruction before it may serve, if it is certain which that is.
  if (why && !probe.is_entry && is_thumb) {
    const std::optional<Instruction> wide = file_.instruction(probe.address - 4);
    const bool is_wide = wide && wide->size == 4 && file_.starts_instruction(start - 4);
    const uint32_t before = probe.address - (is_wide ? 4 : 2);
    if (is_wide != file_.starts_instruction(start - 2) && before > taken &&
        !why_not_inside(before) && !make(before, false, patch) && leads_to(patch, probe.address)) {
      why.reset();
    }
  }
  if (why) return why;
  patch.probes.push_back(probe);
  patches_.push_back(std::move(patch));
  return std::nullopt;
}

Reason why_not_entry(const CodeFile& file, uint32_t address) {
  bool loops = file.is_wide() && loops_to_wide_patch(file, address);
  walk(file, address, file.is_wide() ? 0 : UINT32_MAX, [&](const Instruction& it) {
    loops = it.kind == Kind::Branch && it.target == address;
    return !loops;
  });
  if (!loops) return std::nullopt;
  return "a loop in it goes back to its first instruction, so each iteration would count as a call";
}

Reason why_not_return(const CodeFile& file, uint32_t address) {
  for (const Function* function : file.functions_at(address)) {
    const std::string_view name = bare(function->name);
    const auto starts = [&](std::string_view start) { return name.starts_with(start); };
    if (std::ranges::any_of(kNotCalled, starts) || name.find(".cold") != std::string_view::npos) {
      return "it is not entered by an ordinary call";
    }
  }
  if (file.is_wide())
    return copies_wide_link(file, address) ? Reason(std::string("it ") + kReads) : std::nullopt;
  if (file.may_be_big_endian(address) || file.may_return_big_endian(address)) return kBigEndian;
  if (const char* habit = habit_at(file, address)) return std::string("it ") + habit;

  // A function that is jumped to inherits the return address.
  std::vector<uint32_t> reached{address};
  for (size_t next = 0; next < std::min(reached.size(), kMaxTailCalls); next++) {
    const uint32_t from = reached[next];
    if (const char* habit = next > 0 ? habit_at(file, from) : nullptr) {
      const std::vector<const Function*> named = file.functions_at(from);
      const std::string name(named.empty() ? file.import_at(from) : named[0]->name);
      return "it ends with a jump to " + name + ", and that " + habit;
    }
    walk(file, from, UINT32_MAX, [&](const Instruction& it) {
      if (it.kind == Kind::Branch && std::ranges::count(reached, it.target) == 0 &&
          (!file.functions_at(it.target).empty() || !file.import_at(it.target).empty())) {
        reached.push_back(it.target);
      }
      return true;
    });
  }
  return std::nullopt;
}

std::vector<Probe> hooks_of(const CodeFile& file) {
  std::vector<Probe> hooks;
  const auto add = [&](std::string_view name, Hook hook) {
    const Function* function = file.function(name);
    if (function != nullptr) {
      hooks.push_back({.address = function->address, .is_entry = true, .hook = hook});
    }
    return function != nullptr;
  };
  if (file.is_wide()) {
    add("_dl_find_object", Hook::FindTable);
    add("dl_iterate_phdr", Hook::SearchTable);
  } else {
    // A static program's unwinder asks nobody for its table.
    if (!add("__gnu_Unwind_Find_exidx", Hook::FindTable))
      add("search_EIT_table", Hook::SearchTable);
    add("prctl", Hook::Prctl);
    add("syscall", Hook::Syscall);
  }
  add("madvise", Hook::Advise);
  std::ranges::sort(hooks, {}, &Probe::address);
  return hooks;
}

}  // namespace boardtap::arch::stub
