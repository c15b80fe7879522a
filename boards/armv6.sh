#!/bin/bash
# An ARM11 device with no network: Debian's Raspberry Pi kernel, and a login on the serial console.
# console only
# shellcheck source=boards/common/recipe.sh
source "$(dirname "$0")/common/recipe.sh"

# root has no password. guest's is "guest", and sudo asks for it.
add_logins() {
  # shellcheck disable=SC2016 # The dollars belong to the hash.
  printf '%s:1:0:99999:7:::\n' root: 'guest:$1$boardtap$0xnAyAetaX5uMXzkA2LDr.' >"$root/etc/shadow"
  chmod 600 "$root/etc/shadow"
  printf '%s\n' 'Defaults !fqdn' {root,guest}' ALL=(ALL:ALL) ALL' >"$root/etc/sudoers"
  chmod 440 "$root/etc/sudoers"
  chmod 4755 "$root/usr/bin/sudo"
  mkdir "$root/etc/pam.d"
  printf '%s\n' 'auth required pam_unix.so nodelay' {account,session}' required pam_permit.so' \
    >"$root/etc/pam.d/sudo"
  echo "127.0.0.1 localhost armv6" >"$root/etc/hosts"
  printf '%s\n' 'Welcome to armv6.' 'Last login: never. $ is the prompt of guest, and # of root.' \
    >"$root/etc/motd"
  : >"$root/etc/inittab"
}

make_board() {
  make_root armel sudo
  add_debian_kernel armel linux-image-rpi
  install -m 755 "$common/../armv6.init" "$root/init"
  add_logins
  rm -r "$out"/{key,known_hosts} "$root"/{root,home/guest}/.ssh "$root/etc/dropbear" "$root"/usr/lib/*/perl*
  rm -r "$root/usr/lib/static"
  pack_root
  cp "$work"/kernel/usr/lib/linux-image-*/bcm2835-rpi-zero.dtb "$out/dtb"
  # QEMU does not model the power management block, whose driver would fault.
  # The kernel sets its timer to a moment microseconds ahead, and stops ticking if that has passed.
  # With icount, the board's clock stands still while a busy machine keeps QEMU waiting.
  printf '%s\n' qemu-system-arm -machine raspi0 -kernel kernel -initrd initrd -dtb dtb \
    -icount shift=3 \
    -append 'console=ttyAMA0 quiet panic=-1 initcall_blacklist=bcm2835_pm_driver_init' \
    >"$out/emulator"
}

run_recipe "$@"
