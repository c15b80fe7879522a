#include "agent/sources/patcher/image.h"

#include <algorithm>
#include <cstring>

namespace boardtap::agent::patcher {
namespace {

using wire::StubImage;
using wire::StubRelocation;

template <class T>
T read_image(const StubImage& image, size_t at) {
  T value;
  std::memcpy(&value, image.code.data() + at, sizeof value);
  return value;
}

size_t size_of(const StubRelocation& relocation, const wire::StubHeader& header) {
  return relocation.kind == StubRelocation::Kind::Branch ? 4 : header.word_size;
}

}  // namespace

wire::StubHeader header_of(const StubImage& image) {
  return read_image<wire::StubHeader>(image, 0);
}

wire::StubPatch patch_of(const StubImage& image, uint32_t which) {
  const auto table = read_image<uint32_t>(image, offsetof(wire::StubHeader, patches_offset));
  return read_image<wire::StubPatch>(image, table + which * sizeof(wire::StubPatch));
}

wire::StubSemaphore semaphore_of(const StubImage& image, uint32_t which) {
  return read_image<wire::StubSemaphore>(image, header_of(image).semaphore_offset(which));
}

bool is_valid(const StubImage& image) {
  if (image.code.size() < sizeof(wire::StubHeader)) return false;
  const wire::StubHeader header = header_of(image);
  const uint64_t end = header.patches_offset + uint64_t{header.patches} * sizeof(wire::StubPatch) +
                       uint64_t{header.semaphores} * sizeof(wire::StubSemaphore);
  return (header.word_size == arch::tracee(true).cpu.word_size ||
          header.word_size == sizeof(Word)) &&
         header.patches > 0 && end <= image.code.size() && header.thunks < image.code.size() &&
         std::ranges::all_of(image.relocations, [&](const StubRelocation& each) {
           return each.at <= image.code.size() - size_of(each, header);
         });
}

std::optional<std::string> relocated(const StubImage& image, Word base, Word bias) {
  const wire::StubHeader header = header_of(image);
  std::string code = image.code;
  for (const StubRelocation& each : image.relocations) {
    Word value = 0;
    std::memcpy(&value, &code[each.at], size_of(each, header));
    value += each.kind == StubRelocation::Kind::Own ? base : bias;
    if (each.kind == StubRelocation::Kind::Branch) {
      const arch::Tracee& tracee = Stub{base, header}.tracee();
      const Word reach = tracee.branch_reach;
      const Word from = base + each.at;
      const auto from32 = static_cast<uint32_t>(from | Word{arch::has_thumb_bit(value)});
      const auto to32 = static_cast<uint32_t>(arch::code_address(value));
      if (reach != 0 && value - from + reach >= 2 * reach) {
        return std::nullopt;
      }
      value = tracee.branch(from32, to32);
    }
    std::memcpy(&code[each.at], &value, size_of(each, header));
  }
  return code;
}

Stub* find_stub(PatchedProcess& process, const StubImage& image, Word bias) {
  const wire::StubHeader header = header_of(image);
  for (Stub& stub : process.stubs()) {
    if (stub.bias() == bias && std::ranges::equal(stub.header.hash, header.hash)) return &stub;
  }
  return nullptr;
}

}  // namespace boardtap::agent::patcher
