#include "arch/stub/code_file.h"

#include <algorithm>
#include <bit>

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

std::string_view without_underscores(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('_'), name.size()));
}

Reason Patches::why_not_beside_hooks(const Patch& patch) const {
  const auto overlaps = [&](const Patch& other) {
    return patch.address < other.end && other.address < patch.end;
  };
  return std::ranges::any_of(hooks, overlaps) ? Reason(kHookIsThere) : std::nullopt;
}

CodeFile::CodeFile(const Architecture& cpu, FileContents contents)
    : cpu_(cpu), contents_(std::move(contents)) {
  std::ranges::stable_sort(contents_.functions, {}, &Function::address);
}

std::optional<size_t> CodeFile::code_segment(uint32_t address) const {
  for (size_t i = 0; i < contents_.segments.size(); i++) {
    const Segment& segment = contents_.segments[i];
    if (segment.is_code && address - segment.address < segment.bytes.size()) return i;
  }
  return std::nullopt;
}

std::optional<uint32_t> CodeFile::word(uint32_t address) const {
  const auto i = code_segment(address);
  if (!i) return std::nullopt;
  return word_at(contents_.segments[*i].bytes, address - contents_.segments[*i].address);
}

uint32_t CodeFile::offset_of(uint32_t address) const {
  const Segment& segment = contents_.segments.at(code_segment(address).value_or(0));
  return address - segment.address + segment.offset;
}

std::vector<const Function*> CodeFile::functions_at(uint32_t address) const {
  std::vector<const Function*> found;
  auto each = std::ranges::lower_bound(contents_.functions, address, {}, &Function::address);
  for (; each != contents_.functions.end() && each->address == address; ++each)
    found.push_back(&*each);
  return found;
}

const Function* CodeFile::function(std::string_view name) const {
  const auto found = std::ranges::find(contents_.functions, name, &Function::name);
  return found != contents_.functions.end() ? &*found : nullptr;
}

uint32_t CodeFile::size_at(uint32_t address) const {
  uint32_t size = 0;
  for (const Function* each : functions_at(address)) size = std::max(size, each->size);
  return size;
}

Reason CodeFile::why_not_entry(uint32_t address) const {
  if (!loops_to_entry(address)) return std::nullopt;
  return "a loop in it goes back to its first instruction, so each iteration would count as a call";
}

Reason CodeFile::why_not_return(uint32_t address) const {
  constexpr std::string_view kNotCalled[] = {"dl_runtime_resolve", "dl_runtime_profile",
                                             "gnu_thumb1_case_",   "restore_core_regs",
                                             "dl_tlsdesc",         "OUTLINED_FUNCTION"};
  for (const Function* each : functions_at(address)) {
    const std::string_view name = without_underscores(each->name);
    const auto starts = [&](std::string_view start) { return name.starts_with(start); };
    if (std::ranges::any_of(kNotCalled, starts) || name.find(".cold") != std::string_view::npos) {
      return "it is not entered by an ordinary call";
    }
  }
  return why_return_address_matters(address);
}

std::vector<Probe> CodeFile::hooks() const {
  std::vector<Probe> found;
  for (const auto& [name, hook] : hooked_functions()) {
    if (const Function* hooked = function(name)) {
      found.push_back({.address = hooked->address, .is_entry = true, .hook = hook});
    }
  }
  std::ranges::sort(found, {}, &Probe::address);
  return found;
}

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
