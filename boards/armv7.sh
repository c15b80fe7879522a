#!/bin/bash
# A 32-bit distribution: Debian's armmp kernel, with no BTF and the BPF JIT off, and Thumb-2 programs.
# shellcheck source=boards/common/recipe.sh
source "$(dirname "$0")/common/recipe.sh"

make_board() {
  make_root armhf
  add_debian_kernel armhf linux-image-armmp virtio_mmio virtio_net loop
  pack_root
  # The kernel has no LPAE, so every device must lie below 4 GB.
  set_emulator qemu-system-arm -machine virt,highmem=off -cpu cortex-a15 -m 1024
}

run_recipe "$@"
