#!/bin/bash
# What a sample costs the board, in instructions and in bytes, beside perf on the same board.
# usage: ./dev bench profile [BOARD...]
#
# The board has one CPU, so the work that it does while the load runs includes the sampler's and the
# ssh server's. The bytes are those on the link for boardtap, and those of its file for perf.
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"
source bench/common/perf.sh

shopt -s inherit_errexit
rate=997
load='/tmp/meter now; /tmp/hotspots 1500; /tmp/meter now'
(($# > 0)) || set -- armv7 arm64
build boardtap "${@/#/agent-}"

# The work between the load's two readings of the meter.
work_done() { awk '/^[0-9]+$/ { at[n++] = $1 } END { printf "%.0f", at[1] - at[0] }' "$work/out"; }

# Each of these two takes its own options, and sets `samples`, `bytes` and `in_main`.
by_boardtap() {
  "$boardtap" profile -v -t "qemu:$board" -e cpu-clock -F "$rate" "$@" --force -o "$work/profile.btr" \
    --sysroot "$work/$board" -c "sh -c '$load'" >"$work/out" 2>"$work/log" || fail "$(cat "$work/log")"
  grep -q ' 0 lost$' "$work/log" || fail "boardtap lost samples: $(cat "$work/log")"
  read -r samples bytes < <(sed -n 's/.* \([0-9]*\) samples took \([0-9]*\) bytes.*/\1 \2/p' "$work/log")
  "$boardtap" export --format folded "$work/profile.btr" -o "$work/folded" --force 2>"$work/log" ||
    fail "$(cat "$work/log")"
  in_main=$(awk '{ all += $NF } /;main;outer;middle;inner/ { some += $NF }
    END { printf "%.0f", 100 * some / all }' "$work/folded")
}

by_perf() {
  local perf='LD_LIBRARY_PATH=/tmp/peer /tmp/peer/perf'
  on_board "$board" "cd /tmp && rm -f perf.data && $perf record -o perf.data -N -e cpu-clock -F $rate $* sh -c '$load'" \
    >"$work/out" 2>"$work/log" || fail "$(cat "$work/log")"
  samples=$(sed -n 's/.*(\([0-9]*\) samples).*/\1/p' "$work/log")
  bytes=$(on_board "$board" 'wc -c </tmp/perf.data')
  in_main=$(on_board "$board" "cd /tmp && $perf script -i perf.data -F ip,sym 2>/dev/null | grep -c ' main\$' || true")
  in_main=$((100 * in_main / samples))
}

row='%-6s %-26s %8s %13s %6s %12s\n'
# shellcheck disable=SC2059 # The format is the constant above.
show() { printf "$row" "$@"; }

# usage: measure TOOL OPTION...
measure() {
  "by_$1" "${@:2}"
  show "$board" "$*" "$samples" $((($(work_done) - plain) / samples)) $((bytes / samples)) "$in_main%"
}

show board tool samples instructions bytes 'reach main'
for board; do
  start_board "$board,icount"
  put_program "$board" tests/programs/hotspots.c
  put_program "$board" bench/common/meter.c
  put_perf "$board"
  on_board "$board" "$load" >"$work/out"
  plain=$(work_done)
  # The first run fetches the board's libraries, which later ones find in the cache.
  load='/tmp/meter now; /tmp/hotspots 5' by_boardtap -g
  measure boardtap
  measure boardtap -g
  ((in_main >= 99)) || fail "only $in_main% of boardtap's stacks reach main"
  measure perf
  measure perf --call-graph dwarf
  stop_board "$board"
done
