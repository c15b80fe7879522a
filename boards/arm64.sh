#!/bin/bash
# Debian's arm64 kernel, with KASLR and BTF, and the libraries to run 32-bit programs too.
# shellcheck source=boards/common/recipe.sh
source "$(dirname "$0")/common/recipe.sh"

make_board() {
  make_root arm64,armhf libstdc++6:armhf
  add_debian_kernel arm64 linux-image-arm64 virtio_mmio virtio_net loop
  pack_root
  # This machine puts a fresh KASLR seed in the device tree at each boot.
  set_emulator qemu-system-aarch64 -machine virt -cpu cortex-a53 -m 1024
}

run_recipe "$@"
