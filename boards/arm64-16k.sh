#!/bin/bash
# A recent 64-bit board: Debian 13's Linux 6.12 with 16 KB pages, BTI and pointer authentication.
# shellcheck source=boards/common/recipe.sh
source "$(dirname "$0")/common/recipe.sh"

kernel_suite=trixie

make_board() {
  make_root arm64
  add_debian_kernel arm64 linux-image-arm64-16k virtio_mmio virtio_net loop
  pack_root
  # The architecture's own cipher for pointers, and SVE, are too slow to emulate.
  set_emulator qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off -m 1024
}

run_recipe "$@"
