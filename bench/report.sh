#!/bin/bash
# Times `boardtap report` against `trace-cmd report` on 1 and 10 million events, which are those of
# a real recording played again and again. usage: ./dev bench report [RECORDING]
recording=${1:+$(realpath "$1")}
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"

build boardtap bench_repeat
if [[ -z $recording ]]; then
  build agent-armv7
  recording=$work/board.btr
  "$boardtap" record -t qemu:armv7 -e scheduling,interrupts,syscalls -o "$recording" \
    -c 'sh -c "find /sys/devices -name uevent | xargs cat | sort | wc -l"' >&2
fi

# usage: measure LINES_PATTERN COMMAND...    Sets `cpu` (seconds) and `kilobytes` (peak RSS).
measure() {
  local user system lines
  lines=$(/usr/bin/time -f '%U %S %M' -o "$work/time" "${@:2}" | grep -c -F "$1")
  ((lines == count)) || fail "$2 printed $lines events of $count"
  read -r user system kilobytes <"$work/time"
  cpu=$(awk "BEGIN { print $user + $system }")
}

row() { printf '%10s  %-24s %8s %9s  %s\n' "$@"; }

row events command 'CPU s' 'peak MB' ''
for count in 1000000 10000000; do
  build/bench_repeat "$recording" "$work/$count.btr" "$count"
  "$boardtap" export --format trace-dat "$work/$count.btr" -o "$work/$count.dat"
  measure ' [0' trace-cmd report -t -i "$work/$count.dat"
  row "$count" 'trace-cmd report' "$cpu" $((kilobytes / 1024)) ''
  theirs=$cpu
  measure ' [0' "$boardtap" report "$work/$count.btr"
  row "$count" 'boardtap report' "$cpu" $((kilobytes / 1024)) \
    "$(awk "BEGIN { printf \"%.1f times as fast\", $theirs / $cpu }")"
  measure '{"type":"event"' "$boardtap" report --json "$work/$count.btr"
  row "$count" 'boardtap report --json' "$cpu" $((kilobytes / 1024)) ''
  rm "$work/$count".*
done
