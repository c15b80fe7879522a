#!/bin/sh
# usage: disk.sh add|remove
# Runs on the emulated armv7 board, which has no storage. It adds or removes /tmp/data, an ext4
# file system on a loop device.
modules=$(sed '/ext4.ko/q' /etc/storage-modules)
case $1 in
  add)
    set -e
    for module in $modules; do insmod "$module"; done
    truncate -s 8M /tmp/data.disk
    losetup /dev/loop4 /tmp/data.disk
    mke2fs -b 4096 /dev/loop4 >/dev/null
    mkdir /tmp/data
    mount -t ext4 /dev/loop4 /tmp/data
    sync
    ;;
  remove)
    umount /tmp/data
    losetup -d /dev/loop4
    rm -r /tmp/data /tmp/data.disk
    for module in $(echo "$modules" | tac); do rmmod "$(basename "$module" .ko)"; done
    ;;
esac
