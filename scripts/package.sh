#!/bin/bash
# usage: package.sh BUILD OUT [deb|tar]
# Makes a .deb and a relocatable tarball of a finished build, and prints their paths.
set -euo pipefail
umask 022
build=$(realpath "$1") out=$(realpath "$2") kinds=${3:-deb tar}

version=$("$build/boardtap" --version)
version=${version#boardtap }
architecture=$(dpkg --print-architecture)
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

install_into() {
  cmake --install "$build" --prefix "$1" --strip >/dev/null
  chmod -R u=rwX,go=rX "$1"
}

# dpkg-shlibdeps works only in a source package.
libraries_of() {
  mkdir "$work/debian"
  : >"$work/debian/control"
  (cd "$work" && dpkg-shlibdeps -O --warnings=0 "$1") | sed -n 's/^shlibs:Depends=//p'
}

make_deb() {
  local root=$work/root file=$out/boardtap_${version}_$architecture.deb libraries
  install_into "$root/usr"
  gzip -9n "$root"/usr/share/man/man1/*
  mkdir "$root/DEBIAN"
  libraries=$(libraries_of "$root/usr/bin/boardtap")
  cat >"$root/DEBIAN/control" <<END
Package: boardtap
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-boardtap} <${DEBEMAIL:-root@localhost}>
Section: devel
Priority: optional
Installed-Size: $(du --summarize --apparent-size -k "$root/usr" | cut -f1)
Depends: $libraries
Recommends: openssh-client, qemu-system-arm, mmdebstrap, gpg, cpio, xz-utils
Suggests: bash-completion, gcc, gcc-arm-linux-gnueabihf, make, flex, bison, bc, xz-utils
Description: tracer and profiler for embedded ARM Linux boards
 boardtap runs SystemTap scripts, shows system calls, records and profiles
 on a board that has nothing installed, from a workstation.
END
  dpkg-deb --root-owner-group -Zxz -z"${XZ_LEVEL:-6}" --build "$root" "$file" >/dev/null
  echo "$file"
}

make_tar() {
  local name=boardtap-$version-$architecture
  install_into "$work/$name"
  tar --create --gzip --owner=0 --group=0 --sort=name --directory "$work" \
    --file "$out/$name.tar.gz" "$name"
  echo "$out/$name.tar.gz"
}

for kind in $kinds; do
  case $kind in
    deb) make_deb ;;
    tar) make_tar ;;
    *) echo "error: '$kind' is neither deb nor tar" >&2 && exit 2 ;;
  esac
done
