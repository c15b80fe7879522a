// Writes the code that the branch of each 32-bit patch leads to.
#include <algorithm>
#include <cstddef>

#include "arch/arm/stub/code_file.h"
#include "arch/arm/stub/runtime.h"
#include "arch/arm/tracee.h"
#include "arch/stub/layout.h"

namespace boardtap::arch::arm {
namespace {

using namespace stub;

void write_list(const std::vector<uint32_t>& selectors, Assembler& code) {
  for (const uint32_t selector : selectors) code.word(selector);
  code.word(kEndOfList);
}

void write_probe(const Probe& probe, bool is_thumb, const Routines& routines, Assembler& code) {
  const uint32_t routine = routines.at(static_cast<size_t>(probe.hook));
  code.align();
  if (is_thumb) {
    code.wide(0xe92d, kSaved);
    code.thumb_call(routine);
  } else {
    code.push(kSaved);
    code.call(routine);
  }
  if (probe.hook == Hook::None) {
    const uint32_t record = code.here();
    code.relocate(record + offsetof(Record, address));
    code.append(Record{probe.address & ~1U, 0, 0});
    write_list(probe.selectors, code);
    if (!probe.return_selectors.empty()) {
      code.add_at(record + offsetof(Record, to_returns), code.here() - record);
      write_list(probe.return_selectors, code);
    }
    code.add_at(record + offsetof(Record, to_end), code.here() - record + (is_thumb ? 1 : 0));
  }
  is_thumb ? code.wide(0xe8bd, kSaved) : code.pop(kSaved);
}

// It tries which byte order the CPU has, and changes no flag.
void write_probe_for_either_order(const Probe& probe, bool is_thumb, const Routines& routines,
                                  Assembler& code) {
  const auto put = [&](std::initializer_list<uint32_t> thumb, std::initializer_list<uint32_t> arm) {
    for (const uint32_t bits : is_thumb ? thumb : arm) is_thumb ? code.half(bits) : code.word(bits);
  };
  const auto pop = [&] { put({0xbc01, 0xb001}, {0xe49d0004, 0xe28dd004}); };
  const auto leap = [&] {
    code.word(0);
    return code.here() - 4;
  };
  const auto land = [&](uint32_t from) {
    code.add_at(from, branch(from | (is_thumb ? 1 : 0), code.here()));
  };
  // Stores a word on the stack, and by its first byte passes over the leap if that is the top one.
  // Thumb stores 1 and tests with cbz. ARM stores ~4, and adds that bit to the pc.
  put({0xb081, 0xb401, 0xf04f, 0x0001, 0x9001, 0xf89d, 0x0004, 0xb108},
      {0xe24dd004, 0xe52d0004, 0xe3e00004, 0xe58d0004, 0xe5dd0004, 0xe2000004, 0xe08ff000,
       0xe1a00000});
  const uint32_t little = leap();
  pop();
  put({0xb650}, {0xf1010000});  // setend le
  write_probe(probe, is_thumb, routines, code);
  put({0xb658}, {0xf1010200});  // setend be
  const uint32_t done = leap();
  land(little);
  pop();
  write_probe(probe, is_thumb, routines, code);
  land(done);
}

// Each instruction of an IT block gets a condition of its own, so a thread can be moved to one.
wire::StubPatch write_patch(const Patch& patch, const std::vector<Placed>& moved,
                            const Routines& routines, Assembler& code) {
  const uint32_t thumb = patch.is_thumb ? 1 : 0;
  wire::StubPatch written{patch.address | thumb, patch.original, code.here(), 0};
  const auto probe_at = [&](uint32_t address) {
    const auto probe = std::ranges::find(patch.probes, address | thumb, &Probe::address);
    if (probe == patch.probes.end()) return;
    const auto write = patch.may_be_big_endian ? write_probe_for_either_order : write_probe;
    write(*probe, patch.is_thumb, routines, code);
  };
  const Placed* block = nullptr;
  for (const Placed& it : moved) {
    if (it.address == patch.address + 2) written.middle = code.here();
    probe_at(it.address);
    if (!patch.is_thumb) {
      move_arm(it, code);
    } else if (it.kind == Placed::Kind::IfThen) {
      block = &it;
    } else if (block == nullptr) {
      move_thumb(it, nullptr, code);
    } else {
      const uint32_t when = condition_in_block(*block, static_cast<uint32_t>(&it - block - 1));
      move_thumb(it, &when, code);
    }
  }
  probe_at(patch.end);
  code.relocate(code.here(), wire::StubRelocation::Kind::Branch);
  code.word(patch.end | thumb);
  code.pool();
  return written;
}

}  // namespace

std::vector<wire::StubPatch> CodeFile::write_stub(const std::vector<Patch>& patches,
                                                  const UprobeTrigger& /*trigger*/,
                                                  wire::StubHeader& header, Buffer& bytes) const {
  Assembler code(std::move(bytes));
  const bool has_exclusives = !is_before_armv('6');
  const Routines routines = write_runtime(header, has_exclusives, code);
  std::vector<wire::StubPatch> table;
  table.reserve(patches.size());
  for (const Patch& patch : patches)
    table.push_back(write_patch(patch, replaced_by(patch), routines, code));
  bytes = std::move(code);
  return table;
}

}  // namespace boardtap::arch::arm
