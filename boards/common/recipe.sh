# shellcheck shell=bash
# What the recipes share. A recipe defines make_board and calls run_recipe. boardtap runs it as
#
#   NAME.sh make OUT            to fill the empty folder OUT with the board's image
#   NAME.sh vmlinux OUT IMAGE   to put the vmlinux of the image IMAGE in OUT
#   NAME.sh modules OUT IMAGE   to put its modules' debug files there
#
# and shows each line of its standard output as progress. An image holds:
#
#   kernel, initrd, config   what is booted, and the kernel's configuration
#   kernel-id                a file name that stands for this exact kernel
#   modules                  the paths of the modules that it loads, if there are any
#   emulator                 the QEMU command, a word a line, less CPUs, console and network
#   key, known_hosts         what ssh needs to log in, and to know that it is this board
#
# Nothing here needs root or runs a program built for the board.
set -euo pipefail
umask 022
export LC_ALL=C

common=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
readonly kernel_is_gone=66 # The status that tells boardtap to make the image again.
kernel_suite=bookworm      # A recipe may take its kernel from another release of Debian.
suite_options=()           # For mmdebstrap, when it reads that release.

need() {
  command -v "$1" >/dev/null && return
  echo "$1 is not installed: install Debian's package $2" >&2
  exit 1
}

# usage: extract ARCHITECTURES SUITE FOLDER [OPTION...]
# Unpacks Debian's packages, and all that they depend on, into a folder.
extract() {
  local architectures=$1 suite=$2 folder=$3
  shift 3
  need mmdebstrap mmdebstrap
  # This variant runs no maintainer script, so it needs no emulator.
  mmdebstrap --mode=chrootless --variant=extract --skip=check/qemu \
    --architectures="$architectures" --aptopt='Acquire::Retries "3"' \
    "$@" "$suite" "$folder" >&2 </dev/null
}

# Makes apt-get and apt-cache see what the default mirror has for an architecture, in the kernel's suite.
use_mirror() {
  # shellcheck disable=SC2016 # mmdebstrap's shell expands these.
  extract "$1" "$kernel_suite" "$work/apt" --skip=cleanup "${suite_options[@]}" \
    --extract-hook='cp "$MMDEBSTRAP_APT_CONFIG" "$1/apt.conf"'
  export APT_CONFIG=$work/apt/apt.conf
}

# usage: make_root ARCHITECTURES [PACKAGE...]
make_root() {
  local architectures=$1
  shift
  need cpio cpio
  need ssh-keygen openssh-client
  echo "fetching BusyBox, Dropbear and the C and C++ libraries"
  extract "$architectures" bookworm "$root" --include="busybox dropbear-bin rng-tools5 libstdc++6 $*"
  rm -rf "${root:?}"/{etc/*,var,usr/share,usr/lib/*/gconv}
  mkdir -p "$root"/{dev,proc,sys,run,tmp,sbin,root,home/guest,var/tmp,etc/dropbear}
  install -m 755 "$common/init" "$root/init"
  install -m 644 "$common/boot.sh" "$root/etc/boot.sh"
  printf '%s\n' root:x:0:0::/root:/bin/sh guest:x:1000:1000::/home/guest:/bin/sh >"$root/etc/passwd"
  printf '%s\n' root:x:0: guest:x:1000: >"$root/etc/group"
  basename "$0" .sh >"$root/etc/hostname"
  make_keys
  add_static_shell "${architectures%%,*}"
}

# The shell that starts boardtap's agent. QEMU translates a program afresh at each new address, and
# this BusyBox, which runs its own applets, has only one. That halves the time to start a run.
add_static_shell() {
  extract "$1" bookworm "$work/static" --include=busybox-static
  install -D "$work/static/bin/busybox" "$root/usr/lib/static/sh"
}

make_keys() {
  (umask 077 && head -c 512 /dev/urandom >"$root/etc/random-seed")
  # An emulated CPU checks an RSA signature several times as fast as any other.
  ssh-keygen -q -t rsa -b 2048 -N '' -C boardtap -f "$work/key"
  mv "$work/key" "$out/key"
  install -D "$work/key.pub" "$root/root/.ssh/authorized_keys"
  install -D "$work/key.pub" "$root/home/guest/.ssh/authorized_keys"

  ssh-keygen -q -t ed25519 -N '' -C '' -f "$work/host"
  echo "board $(cat "$work/host.pub")" >"$out/known_hosts"
  # Dropbear's file is the key's type and its 64 bytes, each after its length. In OpenSSH's
  # file, which has no field of varying size before them, those bytes start at 161.
  grep -v '^-----' "$work/host" | base64 -d >"$work/host.raw"
  {
    printf '\0\0\0\013ssh-ed25519\0\0\0\100'
    dd if="$work/host.raw" bs=1 skip=161 count=64 status=none
  } >"$root/etc/dropbear/dropbear_ed25519_host_key"
}

# Copies a module after those it depends on, and has init load it. One that is built in has no file.
add_module() {
  local file dependency name=${1//[-_]/[-_]}.ko
  file=$(cd "$work/kernel" && find lib/modules -name "$name" -o -name "$name.xz")
  if [[ $file == *.xz ]]; then
    need xz xz-utils
    xz --decompress "$work/kernel/$file"
    file=${file%.xz}
  fi
  [[ -n $file && ! -e $root/$file ]] || return 0
  for dependency in $(grep -azm1 '^depends=' "$work/kernel/$file" | cut -zd= -f2 | tr ',\0' '  '); do
    add_module "$dependency"
  done
  install -D -m 644 "$work/kernel/$file" "$root/$file"
  echo "/$file" | tee -a "$out/modules" >>"$root/etc/modules"
}

# usage: add_debian_kernel ARCHITECTURE METAPACKAGE [MODULE...]
add_debian_kernel() {
  local architecture=$1 metapackage=$2 package version module
  shift 2
  use_mirror "$architecture"
  read -r package version < <(apt-cache show --no-all-versions "$metapackage" |
    sed -n 's/^Depends: \([^ ]*\) (= \([^)]*\)).*/\1 \2/p')
  echo "fetching $package $version"
  # Not through mmdebstrap, which would add the tools that build an initramfs.
  (cd "$work" && apt-get download "$package=$version" >&2)
  unset APT_CONFIG
  dpkg-deb --extract "$work/$package"_*.deb "$work/kernel"
  # From Debian 13, the modules are in /usr/lib.
  [[ -d $work/kernel/lib ]] || ln -s usr/lib "$work/kernel/lib"
  cp "$work"/kernel/boot/vmlinuz-* "$out/kernel"
  cp "$work"/kernel/boot/config-* "$out/config"
  echo "${package}_${version}_$architecture" >"$out/kernel-id"
  for module; do add_module "$module"; done
}

# Not compressed: unpacking costs an emulated CPU seconds.
pack_root() {
  (cd "$root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$out/initrd"
}

set_emulator() {
  printf '%s\n' "$@" -kernel kernel -initrd initrd -append 'console=ttyAMA0 quiet panic=-1' \
    -device virtio-net-device,netdev=net >"$out/emulator"
}

# Turns apt's status lines into a line of progress for each fifth of a download.
show_download() {
  local kind percent shown=0
  while IFS=: read -r kind _ percent _; do
    percent=${percent%.*}
    if [[ $kind == dlstatus ]] && ((percent >= shown + 20)); then
      shown=$((percent / 20 * 20))
      echo "fetched $shown%"
    fi
  done
}

# usage: fetch_debug_files IMAGE WHAT FILE...    Puts files of /usr/lib/debug in the working folder.
fetch_debug_files() {
  local package version architecture size what=$2
  IFS=_ read -r package version architecture <"$1/kernel-id"
  shift 2
  use_mirror "$architecture"
  size=$(apt-cache show "$package-dbg=$version" | sed -n 's/^Size: //p') || true
  [[ -n $size ]] || exit "$kernel_is_gone"
  echo "fetching $package-dbg ($((${size%%$'\n'*} / 1000000)) MB, once) for its $what"
  cd "$work"
  apt-get download -o APT::Status-Fd=3 "$package-dbg=$version" 3>&1 >&2 | show_download
  echo "unpacking $what"
  # tar stops at the last file, before the end of the package, which dpkg-deb takes for a failure.
  tar --extract --no-same-owner --occurrence --strip-components=4 "${@/#/./usr/lib/debug}" \
    < <(dpkg-deb --fsys-tarfile "$package"-dbg_*.deb 2>/dev/null)
}

# A recipe that builds its own kernel replaces this.
fetch_vmlinux() {
  local package
  IFS=_ read -r package _ <"$1/kernel-id"
  fetch_debug_files "$1" vmlinux "/boot/vmlinux-${package#linux-image-}"
  mv boot/vmlinux-* "$out/vmlinux"
}

# Apart from the vmlinux, which comes first in the package: reaching these takes a minute more.
fetch_modules() {
  local files
  mapfile -t files <"$1/modules"
  fetch_debug_files "$1" modules "${files[@]}"
  find lib -name '*.ko' -exec mv -t "$out" {} +
}

run_recipe() {
  out=$(realpath "$2")
  work=$out/work
  root=$work/root
  mkdir "$work"
  trap 'rm -rf "$work"' EXIT
  case $1 in
    make) make_board ;;
    vmlinux) fetch_vmlinux "$3" ;;
    modules) fetch_modules "$3" ;;
    *) exit 2 ;;
  esac
}
