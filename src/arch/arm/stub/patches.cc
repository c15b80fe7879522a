// Chooses the 32-bit instructions that a branch to a stub replaces, or says why none can be.
#include <algorithm>
#include <string_view>
#include <utility>

#include "arch/arm/stub/code_file.h"

namespace boardtap::arch::arm {
namespace {

using namespace stub;
using Kind = Placed::Kind;
using wire::kSmallestPage;

constexpr uint32_t kMaxExclusiveLength = 48;
constexpr uint32_t kPrologue = 96;
constexpr size_t kMaxTailCalls = 64;

// Without leading underscores.
constexpr std::string_view kReturnTwice[] = {"setjmp",  "sigsetjmp",  "vfork",
                                             "savectx", "getcontext", "libc_vfork"};
constexpr std::string_view kKnowCaller[] = {"dlopen",          "dlmopen",     "dlsym",
                                            "dlvsym",          "mcount",      "gnu_mcount_nc",
                                            "dl_iterate_phdr", "dlsym_time64"};
constexpr const char* kBigEndian = "a SETEND may have made the CPU big-endian there";

Reason why_unmovable(const Placed& it) {
  if (it.is_movable()) return std::nullopt;
  if (it.op == Op::SystemCall) return kInSystemCall;
  if (it.op == Op::LoadExclusive) return kStartsAtomic;
  return kUnmovable;
}

bool is_padding(const Placed& it) {
  return it.size == 2 && (it.is_nop() || (it.op == Op::Move && it.rd == 8 && it.rm == 8));
}

// Whether it is a `mov` that copies lr to another register.
bool copies_link(const Placed& it) { return it.op == Op::Move && it.rm == Lr && it.rd != Pc; }

// On purpose it goes by where a result is usually named, not by what the instruction does: any
// other use of lr also ends the search for a copy, and popping it does not.
bool may_change_link(const Placed& it, bool is_thumb) {
  if (it.is_call()) return true;
  if (!is_thumb) return (it.bits >> 12 & 15) == Lr && (it.bits & 0x0fff0000) != 0x052d0000;
  if (it.size == 2) return (it.bits & 0xfd87) == 0x4486;
  const bool is_push = it.bits >> 16 == 0xe92d || it.bits >> 16 == 0xf84d;
  return !is_push && ((it.bits >> 12 & 15) == Lr || (it.bits >> 8 & 15) == Lr);
}

// Calls `visit` on a function's instructions, until that returns false.
template <class Visit>
void walk(const CodeFile& file, uint32_t address, uint32_t most, const Visit& visit) {
  const uint32_t size = file.size_at(address);
  std::vector<uint32_t> literals;
  for (uint32_t at = 0; at < std::min(size, most);) {
    const std::optional<Placed> it = file.instruction(address + at);
    if (!it) return;
    if (std::ranges::count(literals, it->address) > 0) {
      at += 4;
      continue;
    }
    if (!visit(*it)) return;
    if (it->kind == Kind::Load) literals.push_back(it->destination);
    at += it->size;
  }
}

// What a function, or an entry of the PLT, does that a thunk would upset. Null if nothing.
const char* habit_at(const CodeFile& file, uint32_t address) {
  std::vector<std::string_view> names{file.import_at(address)};
  for (const Function* function : file.functions_at(address)) names.emplace_back(function->name);
  for (const std::string_view name : names) {
    if (std::ranges::count(kReturnTwice, without_underscores(name)) > 0) return "returns twice";
    if (std::ranges::count(kKnowCaller, without_underscores(name)) > 0) return kReadsReturnAddress;
  }
  const bool is_thumb = address % 2 == 1;
  bool copies = false;
  walk(file, address, kPrologue, [&](const Placed& it) {
    copies = copies_link(it);
    return !copies && !may_change_link(it, is_thumb);
  });
  // A thunk is ARM code, and Thumb's `mov pc, lr` stays in Thumb.
  walk(file, address, is_thumb ? UINT32_MAX : 0, [&](const Placed& it) {
    copies |= it.op == Op::Move && it.flow == Flow::Return;
    return !copies;
  });
  return copies ? kReadsReturnAddress : nullptr;
}

bool is_reached_otherwise(const CodeFile& file, uint32_t address, bool is_entry) {
  return file.is_jumped_to(address) || (!is_entry && file.is_pointed_at(address));
}

Reason make(const CodeFile& file, const Patches& patches, uint32_t address, bool is_entry,
            Patch& patch) {
  const uint32_t start = code_address(address);
  patch = {
      .address = start, .original = file.word(start).value_or(0), .is_thumb = start != address};
  std::vector<Placed> moved;
  uint32_t governed = 0;
  for (uint32_t at = 0; at < 4 || governed > 0; at += moved.back().size) {
    const std::optional<Placed> it = file.instruction(address + at);
    if (!it) return "it is outside the file's code";
    if (at == 2 && is_reached_otherwise(file, it->address, is_entry)) {
      return std::string(file.is_jumped_to(it->address) ? "a jump lands" : "a jump may land") +
             " among the four bytes that a probe replaces";
    }
    if (at == 2 && !moved[0].may_go_on() && !is_padding(*it)) {
      return "its code ends before the four bytes that a probe replaces";
    }
    if (at == 2 && moved[0].is_call()) {
      return "a call returns among the four bytes that a probe replaces";
    }
    if (Reason why = why_unmovable(*it)) return why;
    patch.may_be_big_endian |=
        file.may_be_big_endian(it->address) || file.may_be_big_endian(it->end());
    if (governed > 0 && it->kind == Kind::IfThen) return "it is not code";
    governed = it->kind == Kind::IfThen ? it->immediate : governed - std::min(governed, 1U);
    moved.push_back(*it);
  }
  patch.end = moved.back().end();
  // Moved code finds addresses in words of the stub's.
  const auto loads_address = [](const Placed& it) {
    return it.kind != Kind::Plain && it.kind != Kind::Leave && it.kind != Kind::IfThen;
  };
  if (patch.may_be_big_endian && std::ranges::any_of(moved, loads_address)) return kBigEndian;
  // A write to two pages can be cut short between them.
  if (start % kSmallestPage > kSmallestPage - 4) return "its first four bytes lie in two pages";
  return patches.why_not_beside_hooks(patch);
}

Reason why_not_inside(const CodeFile& file, uint32_t address) {
  const bool is_thumb = address % 2 == 1;
  bool is_stored = false;
  for (uint32_t back = is_thumb ? 2 : 4; back <= kMaxExclusiveLength; back += is_thumb ? 2 : 4) {
    if (is_thumb && !file.starts_instruction(address - back)) continue;
    const std::optional<Placed> it = file.instruction(address - back);
    if (!it) break;
    is_stored |= it->op == Op::StoreExclusive;
    // Entering the kernel there would make the store fail for ever.
    if (it->op == Op::LoadExclusive && !is_stored) return "it is inside an atomic operation";
    if (it->kind != Kind::IfThen || back > kMaxItReach) continue;
    uint32_t end = it->end();
    for (int32_t i = 0; i < it->immediate; i++) end = file.decode_at(end | 1).end();
    if (address < end) return "it is a conditional instruction in an IT block";
  }
  return std::nullopt;
}

// Whether the only way to `address` is through the stub of `patch`.
bool leads_to(const CodeFile& file, const Patch& patch, uint32_t address) {
  const std::vector<Placed> moved = file.replaced_by(patch);
  const auto before = std::ranges::find(moved, code_address(address), &Placed::end);
  return patch.is_thumb && address % 2 == 1 && before != moved.end() && before->may_go_on() &&
         !before->is_call() && !is_reached_otherwise(file, address, false);
}

}  // namespace

Reason CodeFile::add(const Probe& probe, Patches& patches) const {
  const uint32_t start = probe.address & ~1U;
  const bool is_thumb = probe.address != start;
  if (is_thumb && is_before_armv('7'))
    return "it is Thumb code, and this CPU has no long Thumb branch";
  if (!is_thumb && start % 4 != 0) return kNotAnInstruction;
  if (Reason why = probe.is_entry ? std::nullopt : why_not_inside(*this, probe.address)) return why;

  const uint32_t taken = patches.all.empty() ? 0 : patches.all.back().end;
  Patch patch;
  Reason why = start < taken ? "it is among the bytes that another probe replaces"
                             : make(*this, patches, probe.address, probe.is_entry, patch);
  if (why && !probe.is_entry && !patches.all.empty() &&
      leads_to(*this, patches.all.back(), probe.address)) {
    patches.all.back().probes.push_back(probe);
    return std::nullopt;
  }
  // The instruction before it may serve, if it is certain which that is.
  if (why && !probe.is_entry && is_thumb) {
    const std::optional<Placed> longer = instruction(probe.address - 4);
    const bool is_long = longer && longer->size == 4 && starts_instruction(start - 4);
    const uint32_t before = probe.address - (is_long ? 4 : 2);
    if (is_long != starts_instruction(start - 2) && before > taken &&
        !why_not_inside(*this, before) && !make(*this, patches, before, false, patch) &&
        leads_to(*this, patch, probe.address)) {
      why.reset();
    }
  }
  if (why) return why;
  patch.probes.push_back(probe);
  patches.all.push_back(std::move(patch));
  return std::nullopt;
}

bool CodeFile::loops_to_entry(uint32_t address) const {
  bool loops = false;
  walk(*this, address, UINT32_MAX, [&](const Placed& it) {
    loops = it.kind == Kind::Branch && it.destination == address;
    return !loops;
  });
  return loops;
}

Reason CodeFile::why_return_address_matters(uint32_t address) const {
  if (may_be_big_endian(address) || may_return_big_endian(address)) return kBigEndian;
  if (const char* habit = habit_at(*this, address)) return std::string("it ") + habit;

  // A function that is jumped to inherits the return address.
  std::vector<uint32_t> reached{address};
  for (size_t next = 0; next < std::min(reached.size(), kMaxTailCalls); next++) {
    const uint32_t from = reached[next];
    if (const char* habit = next > 0 ? habit_at(*this, from) : nullptr) {
      const std::vector<const Function*> named = functions_at(from);
      const std::string name(named.empty() ? import_at(from) : named[0]->name);
      return "it ends with a jump to " + name + ", and that " + habit;
    }
    walk(*this, from, UINT32_MAX, [&](const Placed& it) {
      if (it.kind == Kind::Branch && std::ranges::count(reached, it.destination) == 0 &&
          (!functions_at(it.destination).empty() || !import_at(it.destination).empty())) {
        reached.push_back(it.destination);
      }
      return true;
    });
  }
  return std::nullopt;
}

std::vector<std::pair<std::string_view, Hook>> CodeFile::hooked_functions() const {
  // A static program's unwinder asks nobody for its table.
  const std::pair find{"__gnu_Unwind_Find_exidx", Hook::FindTable};
  const std::pair search{"search_EIT_table", Hook::SearchTable};
  return {function(find.first) != nullptr ? find : search,
          {"prctl", Hook::Prctl},
          {"syscall", Hook::Syscall},
          {"madvise", Hook::Advise}};
}

}  // namespace boardtap::arch::arm
