#!/bin/bash
# A 32-bit distribution: Debian's armmp kernel, with no BTF and the BPF JIT off, and Thumb-2 programs.
# shellcheck source=boards/common/recipe.sh
source "$(dirname "$0")/common/recipe.sh"

# Copies modules that init leaves alone. /etc/storage-modules lists them in the order to load them in.
add_storage_modules() {
  local module
  mv "$root/etc/modules" "$work/loaded"
  for module; do add_module "$module"; done
  mv "$root/etc/modules" "$root/etc/storage-modules"
  cp "$work/loaded" "$root/etc/modules"
  cp "$work/loaded" "$out/modules"
}

make_board() {
  make_root armhf
  add_debian_kernel armhf linux-image-armmp virtio_mmio virtio_net loop
  add_storage_modules crc32c_generic ext4 nandsim jffs2 deflate lzo zstd ubifs
  pack_root
  # The kernel has no LPAE, so every device must lie below 4 GB.
  set_emulator qemu-system-arm -machine virt,highmem=off -cpu cortex-a15 -m 1024
}

# Another recipe may build on this one.
[[ ${BASH_SOURCE[0]} != "$0" ]] || run_recipe "$@"
