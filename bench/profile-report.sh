#!/bin/bash
# Times the reports and exports of a million samples, made from a real profile of the whole board.
# usage: ./dev bench profile-report [RECORDING]
recording=${1:+$(realpath "$1")}
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"

build boardtap bench_many_samples
if [[ -z $recording ]]; then
  build agent-armv7
  recording=$work/board.btr
  # The vmlinux is fetched if need be, so that the kernel's frames get their inlined calls.
  "$boardtap" list -t qemu:armv7 -L 'kernel.function("vfs_read")' >/dev/null
  "$boardtap" profile -t qemu:armv7 -g -o "$recording" \
    -c 'sh -c "for i in 1 2 3 4 5; do find /sys/devices -name uevent | xargs cat | sort | gzip; done >/dev/null"' >&2
fi

count=1000000
row() { printf '%8s  %-28s %8s %8s %9s\n' "$@"; }

row stacks command 'CPU s' 'wall s' 'peak MB'
for stacks in 0 100000; do
  build/bench_many_samples "$recording" "$work/many.btr" "$count" "$stacks"
  "$boardtap" report --json "$work/many.btr" 2>/dev/null | grep -F "\"samples\":$count," >/dev/null ||
    fail "the report does not count $count samples"
  while read -r -a words; do
    /usr/bin/time -f '%U %S %e %M' -o "$work/time" \
      "$boardtap" "${words[@]}" "$work/many.btr" >/dev/null 2>&1 || fail "${words[*]} failed"
    read -r user system wall kilobytes <"$work/time"
    row "${stacks/#0/real}" "${words[*]}" "$(awk "BEGIN { print $user + $system }")" "$wall" $((kilobytes / 1024))
  done <<'END'
report
report --by process,line
report --tree
report --html -
export -f callgrind -o -
export -f pprof -o -
END
done
