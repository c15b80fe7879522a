// Chooses the AArch64 instruction that a branch to a stub replaces, and the stubs' trigger.
#include "arch/arm64/stub/code_file.h"

namespace boardtap::arch::arm64 {

using namespace stub;

// The instruction at `entry`, or the next if an indirect call must be able to land on that.
uint32_t CodeFile::patch_address(uint32_t entry) const {
  const Instruction first = instruction(entry);
  const bool is_bti = first.op == Op::Hint && (first.immediate & ~6) == 32;
  return is_bti || signs_link(first) ? entry + 4 : entry;
}

// A site just after a function's landing pad shares the probe of its entry.
uint32_t CodeFile::probe_address(uint32_t site, bool /*is_thumb*/, bool is_inside) const {
  return is_inside && patch_address(site - 4) == site ? site - 4 : site;
}

Reason CodeFile::add(const Probe& probe, Patches& patches) const {
  const uint32_t address = patch_address(probe.address);
  if (!word(address) || address % 4 != 0) return kNotAnInstruction;
  const Instruction it = instruction(address);
  if (it.op == Op::LoadExclusive || it.op == Op::StoreExclusive) return kStartsAtomic;
  if (it.op == Op::SystemCall || it.op == Op::Exception) return kInSystemCall;
  if (it.is_call() || (it.is_pc_relative && it.uses_memory())) return kUnmovable;
  Patch patch{address, address + 4, it.bits, {probe}};
  if (Reason why = patches.why_not_beside_hooks(patch)) return why;
  patches.all.push_back(std::move(patch));
  return std::nullopt;
}

bool CodeFile::loops_to_entry(uint32_t entry) const {
  const uint32_t patched = patch_address(entry);
  for (uint32_t at = entry, end = entry + size_at(entry); at < end; at += 4) {
    const Instruction it = instruction(at);
    if (it.flow == Flow::Jump && (it.target(at) == entry || it.target(at) == patched)) return true;
  }
  return false;
}

Reason CodeFile::why_return_address_matters(uint32_t entry) const {
  for (uint32_t at = entry, end = entry + size_at(entry); at < end; at += 4) {
    const Instruction it = instruction(at);
    if (it.op == Op::Move && it.rm == kLr) return std::string("it ") + kReadsReturnAddress;
    if (it.is_call()) break;
  }
  return std::nullopt;
}

std::vector<std::pair<std::string_view, Hook>> CodeFile::hooked_functions() const {
  return {{"_dl_find_object", Hook::FindTable},
          {"dl_iterate_phdr", Hook::SearchTable},
          {"madvise", Hook::Advise}};
}

// It is a `br x16` or `br x17`, and the other of those registers carries the selector.
//
// The head of the PLT runs once for each symbol at most, and GCC's start-up files have a jump that
// only transactional memory reaches. Any other entry of the PLT would slow its function down.
std::optional<UprobeTrigger> CodeFile::find_trigger(const std::set<uint32_t>& taken) const {
  std::optional<UprobeTrigger> best;
  int best_rank = 0;
  for (const Segment& segment : contents().segments) {
    for (uint32_t into = 16; segment.is_code && into + 4 <= segment.bytes.size(); into += 4) {
      const auto before = [&](uint32_t bytes) {
        return decode(word_at(segment.bytes, into - bytes));
      };
      const Instruction jump = before(0);
      if (jump.flow != Flow::IndirectJump || jump.op != Op::Branch) continue;
      const Instruction last = before(4);
      int rank = jump.rm == 16 && last.op == Op::Move && last.rd == 16 ? 2 : 0;
      if (jump.rm == 17 && last.op == Op::AddImmediate && last.rd == 16 && last.rn == 16) {
        const Instruction push = before(16);
        rank = push.op == Op::Store && push.rd == 16 && push.rd2 == kLr && push.step == -16 ? 3 : 1;
      }
      if (rank <= best_rank || taken.contains(segment.address + into)) continue;
      best = UprobeTrigger{segment.address + into, jump.rm, jump.rm ^ 1U};
      best_rank = rank;
    }
  }
  return best;
}

}  // namespace boardtap::arch::arm64
