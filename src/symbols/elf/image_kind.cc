#include "symbols/elf/image_kind.h"

#include <fmt/core.h>

#include "base/failure.h"

namespace boardtap::symbols {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view kind;
  std::string_view unpacker;  // None for a boot image.
};

constexpr Signature kSignatures[] = {
    {0, "\x27\x05\x19\x56"sv, "a uImage"},
    {0, "\xd0\x0d\xfe\xed"sv, "a FIT image or device tree"},
    {0, "ANDROID!"sv, "an Android boot image"},
    {0x24, "\x18\x28\x6f\x01"sv, "a zImage"},
    {0x38, "ARM\x64"sv, "an arm64 Image"},
    {0x202, "HdrS"sv, "an x86 bzImage"},
    {0, "MZ"sv, "an EFI boot image"},
    {0, "\x1f\x8b"sv, "gzip", "gunzip"},
    {0, "\xfd\x37\x7a\x58\x5a\x00"sv, "xz", "unxz"},
    {0, "\x28\xb5\x2f\xfd"sv, "zstd", "unzstd"},
    {0, "BZh"sv, "bzip2", "bunzip2"},
    {0, "\x02\x21\x4c\x18"sv, "lz4", "unlz4"},
    {0, "\x04\x22\x4d\x18"sv, "lz4", "unlz4"},
};

}  // namespace

void refuse_image(std::string_view path, std::string_view start) {
  if (start.empty()) throw Failure(fmt::format("{} is empty", path), {kWhereVmlinuxIs});
  for (const Signature& known : kSignatures) {
    if (start.size() < known.offset || !start.substr(known.offset).starts_with(known.magic)) {
      continue;
    }
    if (known.unpacker.empty()) {
      throw Failure(
          fmt::format("{} is {}, not a vmlinux: it has no symbols or types", path, known.kind),
          {kWhereVmlinuxIs});
    }
    throw Failure(fmt::format("{} is compressed with {}", path, known.kind),
                  {fmt::format("if it holds a vmlinux, unpack it with {}; a compressed boot image "
                               "(vmlinuz, Image.gz) has no symbols or types",
                               known.unpacker),
                   kWhereVmlinuxIs});
  }
  throw Failure(fmt::format("{} is not a vmlinux: it is not an ELF file", path),
                {"a boot image (Image, vmlinux.bin) has no symbols or types", kWhereVmlinuxIs});
}

}  // namespace boardtap::symbols
