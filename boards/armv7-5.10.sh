#!/bin/bash
# An older 32-bit distribution: Debian 11's armmp kernel, Linux 5.10.
# shellcheck source=boards/common/recipe.sh
source "$(dirname "$0")/common/recipe.sh"

kernel_suite=bullseye
# Its security updates have ended, and their packages are gone.
# shellcheck disable=SC2016 # mmdebstrap's shell expands it.
suite_options=(--setup-hook='sed -i /-security/d "$1/etc/apt/sources.list"')

make_board() {
  make_root armhf
  add_debian_kernel armhf linux-image-armmp virtio_mmio virtio_net loop
  pack_root
  set_emulator qemu-system-arm -machine virt,highmem=off -cpu cortex-a15 -m 1024
}

run_recipe "$@"
