#!/bin/bash
# A chip vendor's board: a Thumb-2 kernel with no BPF, 64 MB, a read-only root and no /tmp.
# shellcheck source=boards/common/recipe.sh
source "$(dirname "$0")/common/recipe.sh"

readonly source_package=linux-source-6.1
readonly kernel_config=$common/../vendor.config
# Without -ffixed-r7, a kprobe on a 16-bit push or pop panics a kernel built by GCC 12.
readonly kernel_flags=(ARCH=arm CROSS_COMPILE=arm-linux-gnueabihf- CFLAGS_actions-thumb.o=-ffixed-r7
  KBUILD_BUILD_USER=boardtap KBUILD_BUILD_HOST=vendor)

# usage: build_kernel VERSION FOLDER
build_kernel() {
  local tool tree=$work/$source_package
  for tool in make flex bison bc gcc; do need "$tool" "$tool"; done
  need xz xz-utils
  need arm-linux-gnueabihf-gcc gcc-arm-linux-gnueabihf
  echo "fetching $source_package $1"
  (cd "$work" && apt-get download "$source_package=$1" >&2)
  # The largest parts that this configuration never reads are left packed.
  dpkg-deb --fsys-tarfile "$work/$source_package"_*.deb |
    tar --extract --to-stdout "./usr/src/$source_package.tar.xz" |
    tar --extract --xz --directory "$work" --exclude='*/drivers/gpu/drm/amd/include' \
      --exclude='*/drivers/net/*/*/*.[ch]' --exclude='*.rst' --exclude='*.yaml' --exclude='*.dts*'
  echo "building the kernel, once: about 12 minutes on one core"
  make -sC "$tree" "${kernel_flags[@]}" KCONFIG_ALLCONFIG="$kernel_config" allnoconfig >&2
  make -sC "$tree" "${kernel_flags[@]}" -j "${JOBS:-$(nproc)}" zImage >&2
  mkdir "$work/built"
  cp "$tree/arch/arm/boot/zImage" "$work/built/kernel"
  cp "$tree/.config" "$work/built/config"
  cp "$tree/vmlinux" "$work/built/vmlinux"
  mv --no-target-directory "$work/built" "$2"
}

# The kernel is kept apart from the image, so that a change to the root does not build it again.
add_built_kernel() {
  local version inputs id kernels=$out/../../kernels
  use_mirror armhf
  version=$(apt-cache show --no-all-versions "$source_package" | sed -n 's/^Version: //p')
  inputs=$(echo "${kernel_flags[*]}" | cat - "$kernel_config" | sha256sum)
  id=vendor_${version}_${inputs:0:12}
  mkdir -p "$kernels"
  (
    flock 9
    [[ -d $kernels/$id ]] || build_kernel "$version" "$kernels/$id"
  ) 9>"$kernels/$id.lock"
  unset APT_CONFIG
  ln "$kernels/$id"/{kernel,config} "$out"
  echo "$id" >"$out/kernel-id"
}

make_board() {
  add_built_kernel
  make_root armhf
  install -m 755 "$common/../vendor.init" "$root/init"
  rm -r "${root:?}"/{tmp,var}
  : >"$root/etc/inittab"
  pack_root
  set_emulator qemu-system-arm -machine virt,highmem=off -cpu cortex-a15 -m 64
}

fetch_vmlinux() { ln "$out/../../kernels/$(cat "$1/kernel-id")/vmlinux" "$out" || exit "$kernel_is_gone"; }

run_recipe "$@"
