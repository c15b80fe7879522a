#include "arch/stub/image.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>

#include "arch/stub/runtime.h"
#include "arch/stub/wide_runtime.h"

namespace boardtap::arch::stub {
namespace {

// A function needs a thunk for each place that calls it.
constexpr size_t kThunksPerFunction = 32;
constexpr size_t kLeastThunks = 4096;
constexpr size_t kMaxThunks = 32768;

uint32_t thunks_for(const std::vector<Patch>& patches) {
  const auto returns = static_cast<size_t>(std::ranges::count_if(
      patches, [](const Patch& patch) { return !patch.probes[0].return_selectors.empty(); }));
  if (returns == 0) return 0;
  return static_cast<uint32_t>(
      std::bit_ceil(std::clamp(returns * kThunksPerFunction, kLeastThunks, kMaxThunks)));
}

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
    code.add_at(from, wire::stub_branch(from | (is_thumb ? 1 : 0), code.here()));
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
wire::StubPatch write_patch(const Patch& patch, const Routines& routines, Assembler& code) {
  const uint32_t thumb = patch.is_thumb ? 1 : 0;
  wire::StubPatch written{patch.address() | thumb, patch.original, code.here(), 0};
  const auto probe_at = [&](uint32_t address) {
    const auto probe = std::ranges::find(patch.probes, address | thumb, &Probe::address);
    if (probe == patch.probes.end()) return;
    const auto write = patch.may_be_big_endian ? write_probe_for_either_order : write_probe;
    write(*probe, patch.is_thumb, routines, code);
  };
  const Instruction* block = nullptr;
  for (const Instruction& it : patch.moved) {
    if (it.address == patch.address() + 2) written.middle = code.here();
    probe_at(it.address);
    if (!patch.is_thumb) {
      move_arm(it, code);
    } else if (it.kind == Instruction::Kind::IfThen) {
      block = &it;
    } else if (block == nullptr) {
      move_thumb(it, nullptr, code);
    } else {
      const uint32_t when = block->condition(static_cast<uint32_t>(&it - block - 1));
      move_thumb(it, &when, code);
    }
  }
  probe_at(patch.end());
  code.relocate(code.here(), wire::StubRelocation::Kind::Branch);
  code.word(patch.end() | thumb);
  code.pool();
  return written;
}

uint64_t hash_of(const std::string& bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace

void make_image(const CodeFile& file, const std::vector<Patch>& patches,
                const ImageOptions& options, wire::StubImage& image) {
  wire::StubHeader header{.magic = wire::kStubMagic,
                          .word_size = file.is_wide() ? 8U : 4U,
                          .code_start = patches.at(0).address() & -wire::kSmallestPage,
                          .code_end = patches.back().end(),
                          .is_guard = patches.at(0).probes[0].hook != Hook::None ? 1U : 0U,
                          .thunks = thunks_for(patches),
                          .patches = static_cast<uint32_t>(patches.size()),
                          .semaphores = static_cast<uint32_t>(options.semaphores.size()),
                          .confined_selector = options.confined_selector,
                          .lost_selectors = {options.lost_selector, kEndOfList}};
  Assembler code;
  code.append(header);
  for (const size_t at : {offsetof(wire::StubHeader, bias), offsetof(wire::StubHeader, code_start),
                          offsetof(wire::StubHeader, code_end)}) {
    code.relocate(static_cast<uint32_t>(at));
  }
  std::vector<wire::StubPatch> table;
  if (file.is_wide()) {
    table = write_wide_stub(file, patches, options.trigger, header, code);
  } else {
    const Routines routines = write_runtime(header, options.has_exclusives, code);
    for (const Patch& patch : patches) table.push_back(write_patch(patch, routines, code));
  }
  header.patches_offset = code.here();
  for (const wire::StubPatch& patch : table) code.append(patch);
  for (const auto& [address, offset] : options.semaphores) {
    code.word(address);
    code.word(offset);
  }

  image.code = std::move(code.bytes());
  const uint64_t hash = hash_of(image.code + image.build_id);
  std::memcpy(header.hash, &hash, sizeof hash);
  std::memcpy(image.code.data(), &header, sizeof header);
  image.relocations = code.relocations();
  image.is_guard = header.is_guard != 0;
  image.header_address = file.header_address();
  image.first_offset = file.offset_of(patches[0].address());
}

}  // namespace boardtap::arch::stub
