#include "link/emulated/own_kernel.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <zlib.h>

#include <string_view>

#include "base/failure.h"
#include "link/text.h"

namespace boardtap::link {
namespace {

using namespace std::string_view_literals;

enum class Format { Unknown, ZImage, Arm64Image, Elf, UImage, Fit, EfiCompressed };

struct Magic {
  Format format;
  size_t offset;
  std::string_view bytes;
  std::string_view what;
};

constexpr Magic kMagics[] = {
    {Format::ZImage, 0x24, "\x18\x28\x6f\x01"sv, "a 32-bit kernel"},
    {Format::Arm64Image, 0x38, "ARM\x64"sv, "a 64-bit kernel"},
    {Format::Elf, 0, "\177ELF"sv, "an ELF file, such as the vmlinux that -r takes"},
    {Format::UImage, 0, "\x27\x05\x19\x56"sv, "a uImage, which is for U-Boot"},
    {Format::Fit, 0, "\xd0\x0d\xfe\xed"sv, "a device tree or a FIT image"},
    {Format::EfiCompressed, 4, "zimg"sv, "a compressed EFI program"},
    {Format::Unknown, 0, ""sv, "not a kernel image"},
};

std::string cannot_read(const std::filesystem::path& kernel) {
  return "cannot read the kernel " + printable(kernel.string());
}

// QEMU unpacks a gzipped kernel for a 64-bit CPU only.
const Magic& identify(const std::filesystem::path& kernel) {
  gzFile file = gzopen(kernel.c_str(), "rbe");
  if (file == nullptr) throw Failure(system_error(cannot_read(kernel)));
  std::string start(64, '\0');
  gzread(file, start.data(), start.size());
  const bool is_packed = gzdirect(file) == 0;
  gzclose(file);
  const Magic* magic = kMagics;
  while (start.substr(magic->offset, magic->bytes.size()) != magic->bytes ||
         (is_packed && magic->format == Format::ZImage)) {
    ++magic;
  }
  return *magic;
}

}  // namespace

std::string kernel_stamp(const std::filesystem::path& kernel) {
  struct stat status {};
  if (::stat(kernel.c_str(), &status) != 0) throw Failure(system_error(cannot_read(kernel)));
  if (!S_ISREG(status.st_mode)) throw Failure(cannot_read(kernel) + ": it is not a regular file");
  return fmt::format("{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void check_kernel_image(const std::filesystem::path& kernel, bool is_arm64) {
  const Magic& magic = identify(kernel);
  if (magic.format == (is_arm64 ? Format::Arm64Image : Format::ZImage)) return;
  throw Failure(fmt::format("cannot boot {}: it is {}", printable(kernel.string()), magic.what),
                {is_arm64 ? "this 64-bit board takes arch/arm64/boot/Image or Image.gz"
                          : "this 32-bit board takes arch/arm/boot/zImage"});
}

std::string kernel_needs(bool is_arm64, bool has_network) {
  std::string machine = "ARCH_BCM2835, AEABI, ";
  if (has_network) machine = is_arm64 ? "" : "ARCH_VIRT, AEABI, ARM_THUMB, VFP, ";
  return fmt::format(
      "the kernel needs these CONFIG_ options built in: {}SERIAL_AMBA_PL011_CONSOLE, "
      "BLK_DEV_INITRD, BINFMT_ELF, BINFMT_SCRIPT, MULTIUSER, FUTEX, PROC_FS, SYSFS, "
      "DEVTMPFS, {}",
      machine, has_network ? "INET, VIRTIO_MMIO, VIRTIO_NET" : "TMPFS");
}

}  // namespace boardtap::link
