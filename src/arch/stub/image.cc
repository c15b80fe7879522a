#include "arch/stub/image.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>

#include "arch/stub/runtime.h"

namespace boardtap::arch::stub {
namespace {

// A function needs a thunk for each place that calls it.
constexpr size_t kThunksPerFunction = 32;
constexpr size_t kLeastThunks = 4096;
constexpr size_t kMostThunks = 32768;

uint32_t thunks_for(const std::vector<Patch>& patches) {
  const auto returns = static_cast<size_t>(std::ranges::count_if(
      patches, [](const Patch& patch) { return !patch.probes[0].return_selectors.empty(); }));
  if (returns == 0) return 0;
  return static_cast<uint32_t>(
      std::bit_ceil(std::clamp(returns * kThunksPerFunction, kLeastThunks, kMostThunks)));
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

// Each instruction of an IT block gets a condition of its own, so a thread can be moved to one.
wire::StubPatch write_patch(const Patch& patch, const Routines& routines, Assembler& code) {
  const uint32_t thumb = patch.is_thumb ? 1 : 0;
  wire::StubPatch written{patch.address() | thumb, patch.original, code.here(), 0};
  const auto probe_at = [&](uint32_t address) {
    const auto probe = std::ranges::find(patch.probes, address | thumb, &Probe::address);
    if (probe != patch.probes.end()) write_probe(*probe, patch.is_thumb, routines, code);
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
  patch.is_thumb ? code.thumb_address(Pc, patch.end() | 1) : code.arm_address(Pc, patch.end());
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
                          .is_guard = patches.at(0).probes[0].hook != Hook::None ? 1U : 0U,
                          .thunks = thunks_for(patches),
                          .patches = static_cast<uint32_t>(patches.size()),
                          .semaphores = static_cast<uint32_t>(options.semaphores.size()),
                          .confined_selector = options.confined_selector,
                          .lost_selectors = {options.lost_selector, kEndOfList}};
  Assembler code;
  code.append(header);
  code.relocate(offsetof(wire::StubHeader, bias));
  const Routines routines = write_runtime(header, options.has_exclusives, code);

  std::vector<wire::StubPatch> table;
  table.reserve(patches.size());
  for (const Patch& patch : patches) table.push_back(write_patch(patch, routines, code));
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
  image.header_address = file.header_address();
  image.first_offset = file.offset_of(patches[0].address());
}

}  // namespace boardtap::arch::stub
