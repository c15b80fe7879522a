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

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view what;
};

constexpr Magic kMagics[] = {
    {0, "\177ELF"sv, "an ELF file, such as the vmlinux that -r takes"},
    {0, "\x27\x05\x19\x56"sv, "a uImage, which is for U-Boot"},
    {0, "\xd0\x0d\xfe\xed"sv, "a device tree or a FIT image"},
    {4, "zimg"sv, "a compressed EFI program"},
};

std::string cannot_read(const std::filesystem::path& kernel) {
  return "cannot read the kernel " + printable(kernel.string());
}

// What the file is, unless it is a kernel that QEMU can boot on that CPU.
std::optional<std::string> why_unbootable(const std::filesystem::path& kernel,
                                          const arch::Architecture& cpu) {
  gzFile file = gzopen(kernel.c_str(), "rbe");
  if (file == nullptr) throw Failure(system_error(cannot_read(kernel)));
  std::string start(64, '\0');
  gzread(file, start.data(), start.size());
  const bool is_packed = gzdirect(file) == 0;
  gzclose(file);
  const auto has = [&](size_t offset, std::string_view bytes) {
    return start.substr(offset, bytes.size()) == bytes;
  };
  for (const arch::Architecture* each : arch::architectures()) {
    const arch::Emulation& emulation = arch::host_traits(*each).emulation;
    if (!has(emulation.magic_offset, emulation.magic) || (is_packed && !emulation.takes_gzip))
      continue;
    if (each == &cpu) return std::nullopt;
    return fmt::format("a {}-bit kernel", 8 * each->word_size);
  }
  for (const Magic& magic : kMagics) {
    if (has(magic.offset, magic.bytes)) return std::string(magic.what);
  }
  return "not a kernel image";
}

}  // namespace

std::string kernel_stamp(const std::filesystem::path& kernel) {
  struct stat status {};
  if (::stat(kernel.c_str(), &status) != 0) throw Failure(system_error(cannot_read(kernel)));
  if (!S_ISREG(status.st_mode)) throw Failure(cannot_read(kernel) + ": it is not a regular file");
  return fmt::format("{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void check_kernel_image(const std::filesystem::path& kernel, const arch::Architecture& cpu) {
  const std::optional<std::string> what = why_unbootable(kernel, cpu);
  if (!what) return;
  throw Failure(fmt::format("cannot boot {}: it is {}", printable(kernel.string()), *what),
                {fmt::format("this {}-bit board takes {}", 8 * cpu.word_size,
                             arch::host_traits(cpu).emulation.image_paths)});
}

std::string kernel_needs(const arch::Architecture& cpu, bool has_network) {
  std::string machine = "ARCH_BCM2835, AEABI, ";
  if (has_network) machine = arch::host_traits(cpu).emulation.virt_options;
  return fmt::format(
      "the kernel needs these CONFIG_ options built in: {}SERIAL_AMBA_PL011_CONSOLE, "
      "BLK_DEV_INITRD, BINFMT_ELF, BINFMT_SCRIPT, MULTIUSER, FUTEX, PROC_FS, SYSFS, "
      "DEVTMPFS, {}",
      machine, has_network ? "INET, VIRTIO_MMIO, VIRTIO_NET" : "TMPFS");
}

}  // namespace boardtap::link
