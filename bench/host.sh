#!/bin/bash
# The workstation's time and memory: for wildcards over a whole kernel, and as a script grows.
#
# usage: ./dev bench host [BOARD...]
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"

# Processor time, which a busy machine changes less than it does the time that passes.
# usage: row TITLE COMMAND...
row() {
  /usr/bin/time -f '%e %U %S %M' -o "$work/time" "${@:2}" >"$work/out" || fail "${*:2}"
  awk -v title="$1" '{ printf "%-46s %8.2f %8.2f %6d\n", title, $1, $2 + $3, $4 / 1024 }' "$work/time"
}

# usage: script HANDLERS    Prints a script of about ten lines for each.
script() {
  local i
  for ((i = 0; i < $1; i++)); do
    cat <<END
global sizes$i, names$i, started$i
function weigh$i(size) { return size > $i ? size * 2 : size + $i }
probe kernel.function("vfs_read") {
  if (execname() == "name$i") printf("%d %d\n", pid(), \$file->f_flags)
  sizes$i <<< weigh$i(\$count); names${i}[execname()]++
  started${i}[tid()] = gettimeofday_us()
}
probe kernel.function("vfs_read").return { if (tid() in started$i) print(started${i}[tid()]) }
probe end { foreach (name in names$i- limit 5) println(name); print(@hist_log(sizes$i)) }

END
  done
}

bench_board() {
  local board=$1 pattern handlers cache=${XDG_CACHE_HOME:-$HOME/.cache}/boardtap folder
  start_board "$board"
  "$boardtap" list -t "qemu:$board" -L 'kernel.function("vfs_read")' >/dev/null # Fetches the vmlinux.
  local vmlinux
  vmlinux=$cache/vmlinux/$(cat "$BOARDTAP_STATE/$board/kernel-id")/vmlinux
  printf '%-46s %8s %8s %6s\n' "$board" seconds 'CPU s' MB

  folder=$work/cache-$board
  local list=(env XDG_CACHE_HOME="$folder" "$boardtap" list -r "$vmlinux")
  row 'list "*", nothing cached' "${list[@]}" 'kernel.function("*")'
  mv "$work/out" "$work/first"
  row "list \"*\" again: $(wc -l <"$work/first") points" "${list[@]}" 'kernel.function("*")'
  cmp -s "$work/first" "$work/out" || fail "the cache gives another list"
  for pattern in '("*").call' '("*@fs/*")' '("*lock*")'; do
    row "list $pattern" "${list[@]}" "kernel.function$pattern"
  done
  for pattern in '("tcp_*")' '("*").call' '("*")'; do
    row "resolve $pattern in a script" env XDG_CACHE_HOME="$folder" "$boardtap" run -w -p2 \
      -r "$vmlinux" -e "global n; probe kernel.function$pattern { n++ }"
  done
  for handlers in 10 100 1000; do
    script "$handlers" >"$work/script.stp"
    row "compile $((handlers * 10)) lines" "$boardtap" run -w -p4 -t "qemu:$board" "$work/script.stp"
  done
  stop_board "$board"
  echo
}

(($# > 0)) || set -- armv7 arm64
build boardtap "${@/#/agent-}"
for each; do bench_board "$each"; done
