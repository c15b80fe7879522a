#!/bin/bash
# A real-time board: Debian 13's rt-armmp kernel, Linux 6.12 with PREEMPT_RT.
# shellcheck source=boards/common/recipe.sh
source "$(dirname "$0")/common/recipe.sh"

kernel_suite=trixie

make_board() {
  make_root armhf
  add_debian_kernel armhf linux-image-rt-armmp virtio_mmio virtio_net loop
  pack_root
  set_emulator qemu-system-arm -machine virt,highmem=off -cpu cortex-a15 -m 1024
}

run_recipe "$@"
