# shellcheck shell=bash disable=SC2154

# usage: put_perf BOARD    Puts Debian's perf and the libraries that the board lacks in /tmp/peer there.
put_perf() {
  local architecture=armhf root=$work/$1/peer wanted=(usr/bin/perf) library i
  [[ $1 != arm64 ]] || architecture=arm64
  local kept=${XDG_CACHE_HOME:-$HOME/.cache}/boardtap/bench/perf-$architecture.tar
  if [[ ! -e $kept ]]; then
    say "fetching perf for $architecture"
    mmdebstrap --quiet --mode=chrootless --variant=extract --skip=check/qemu \
      --architectures="$architecture" --include=linux-perf bookworm "$root" >&2 </dev/null
    mkdir -p "$root.flat" "$(dirname "$kept")"
    for ((i = 0; i < ${#wanted[@]}; i++)); do
      [[ ! -e $root.flat/${wanted[i]##*/} ]] || continue
      cp -L "$root/${wanted[i]}" "$root.flat"
      for library in $(readelf -d "$root/${wanted[i]}" | grep -Po 'NEEDED.*\[\K(?!libc\.|ld-)[^]]*'); do
        wanted+=("$(cd "$root" && find lib usr/lib -name "$library" -print -quit)")
      done
    done
    tar -C "$root.flat" -cf "$kept.part" .
    mv "$kept.part" "$kept"
  fi
  on_board "$1" 'mkdir -p /tmp/peer && tar -C /tmp/peer -xf -' <"$kept"
}
