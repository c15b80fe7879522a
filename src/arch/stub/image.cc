// Makes the stub of one file: its header and tables, around the code that its CPU writes.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>

#include "arch/stub/code_file.h"
#include "arch/stub/layout.h"

namespace boardtap::arch::stub {
namespace {

// A function needs a thunk for each place that calls it.
constexpr size_t kThunksPerFunction = 32;
constexpr size_t kMinThunks = 4096;
constexpr size_t kMaxThunks = 32768;

uint32_t thunks_for(const std::vector<Patch>& patches) {
  const auto returns = static_cast<size_t>(std::ranges::count_if(
      patches, [](const Patch& patch) { return !patch.probes[0].return_selectors.empty(); }));
  if (returns == 0) return 0;
  return static_cast<uint32_t>(
      std::bit_ceil(std::clamp(returns * kThunksPerFunction, kMinThunks, kMaxThunks)));
}

uint64_t hash_of(const std::string& bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace

void CodeFile::make_image(const std::vector<Patch>& patches, const ImageOptions& options,
                          wire::StubImage& image) const {
  wire::StubHeader header{.magic = wire::kStubMagic,
                          .word_size = cpu_.word_size,
                          .code_start = patches.at(0).address & -wire::kSmallestPage,
                          .code_end = patches.back().end,
                          .is_guard = patches.at(0).probes[0].hook != Hook::None ? 1U : 0U,
                          .thunks = thunks_for(patches),
                          .patches = static_cast<uint32_t>(patches.size()),
                          .semaphores = static_cast<uint32_t>(options.semaphores.size()),
                          .confined_selector = options.confined_selector,
                          .lost_selectors = {options.lost_selector, kEndOfList}};
  Buffer code;
  code.append(header);
  for (const size_t at : {offsetof(wire::StubHeader, bias), offsetof(wire::StubHeader, code_start),
                          offsetof(wire::StubHeader, code_end)}) {
    code.relocate(static_cast<uint32_t>(at));
  }
  const std::vector<wire::StubPatch> table = write_stub(patches, options.trigger, header, code);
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
  image.header_address = contents_.segments.at(0).address - contents_.segments[0].offset;
  image.first_offset = offset_of(patches[0].address);
}

}  // namespace boardtap::arch::stub
