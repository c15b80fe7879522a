# shellcheck shell=bash disable=SC2154
# Puts bpftrace and ply from Debian 13 on an emulated board, as the root /peers.

# usage: peers_archive BOARD    Prints the path of a cpio archive of it, which is made once.
peers_archive() {
  local architecture=${1/armv7/armhf} folder=${XDG_CACHE_HOME:-$HOME/.cache}/boardtap/peers
  local archive=$folder/$architecture.cpio root=$work/root/peers
  if [[ ! -f $archive ]]; then
    say "fetching bpftrace and ply for $architecture"
    mkdir -p "$folder" "$work/root"
    mmdebstrap --quiet --mode=chrootless --variant=extract --skip=check/qemu \
      --architectures="$architecture" --include='bpftrace ply busybox' trixie "$root" >&2 </dev/null
    rm -rf "${root:?}"/{var,usr/share,usr/include,usr/lib/gcc,usr/lib/*/{gconv,*.a}}
    mkdir -p "$root"/{dev,proc,sys,tmp,var/tmp}
    ln -sfn usr/bin usr/lib "$root"
    ln -sf busybox "$root/usr/bin/sh"
    (cd "$work/root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$archive.part"
    mv "$archive.part" "$archive"
    rm -rf "$work/root"
  fi
  echo "$archive"
}
