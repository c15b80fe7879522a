# shellcheck shell=sh
# What the first processes of the boards with a network share. The kernel may be the user's own, so
# each step that cannot be left out names the options that it needs.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
/bin/busybox --install -s /bin

# usage: needs OPTIONS COMMAND...
needs() {
  options=$1
  shift
  "$@" && return
  echo "the kernel lacks $options"
  exit 1
}

mount_basics() {
  needs CONFIG_PROC_FS mount -t proc proc /proc
  needs CONFIG_SYSFS mount -t sysfs sysfs /sys
  needs CONFIG_DEVTMPFS mount -t devtmpfs devtmpfs /dev
  mkdir /dev/pts
  mount -t devpts devpts /dev/pts || true
  chmod 755 /
  needs CONFIG_MULTIUSER chown -R guest:guest /home/guest
}

# Dropbear does not start until the kernel has entropy, and older kernels find none under QEMU.
# rngd has the kernel count what it is given, which a write to /dev/urandom does not.
start_dropbear() {
  feeder=
  if [ "$(cat /proc/sys/kernel/random/entropy_avail || echo 0)" -lt 256 ]; then
    cat /etc/random-seed >/dev/urandom
    # Before Linux 4.8, what is counted reaches getrandom() only once a minute.
    interval=/proc/sys/kernel/random/urandom_min_reseed_secs
    [ ! -e $interval ] || echo 0 >$interval
    rngd --foreground --rng-device=/dev/urandom --no-tpm=1 &
    feeder=$!
  fi
  # Keys only, and a window wide enough for uploads not to stall.
  dropbear -s -W 1048576
  # There it takes reads to move it along.
  [ -z "$feeder" ] || for _ in 1 2 3 4; do head -c 64 /dev/urandom >/dev/null; done
  [ -z "$feeder" ] || kill -KILL "$feeder" || true
  rm /etc/random-seed
}

start_network() {
  hostname -F /etc/hostname
  needs "CONFIG_NET and CONFIG_INET" ip address add 127.0.0.1/8 dev lo
  ip link set lo up
  needs "CONFIG_VIRTIO_MMIO and CONFIG_VIRTIO_NET" ip address add 10.0.2.15/24 dev eth0
  ip link set eth0 up
  start_dropbear
}
