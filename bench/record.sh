#!/bin/bash
# What recording raw_syscalls adds to a read(), in instructions, beside trace-cmd on the same board.
# usage: ./dev bench record [BOARD...]
#
# The board has one CPU, so the time of the workload's loop includes all that runs beside it. A
# burst fits in the buffer, and the sustained load fills it several times. "In all" is the whole of
# the sustained run, less the unprobed reads, until the recording is on the workstation. "Each read"
# is what that grows by with the load, from a run of a few reads: it leaves out starting and ending.
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"

shopt -s inherit_errexit
burst=20000
few=1000
sustained=150000
(($# > 0)) || set -- armv7 arm64
build boardtap agent-armv7 agent-arm64

# Debian's trace-cmd and its libraries, in /tmp/peer on the board.
put_trace_cmd() {
  local architecture=${1/armv7/armhf} root=$work/$1/peer
  local kept=${XDG_CACHE_HOME:-$HOME/.cache}/boardtap/bench/trace-cmd-$architecture.tar
  if [[ ! -e $kept ]]; then
    say "fetching trace-cmd for $architecture"
    mmdebstrap --quiet --mode=chrootless --variant=extract --skip=check/qemu \
      --architectures="$architecture" --include=trace-cmd bookworm "$root" >&2 </dev/null
    mkdir -p "$root.flat" "$(dirname "$kept")"
    cp -L "$root"/usr/bin/trace-cmd "$root"/usr/lib/*/lib{trace*,zstd}.so.? "$root.flat"
    tar -C "$root.flat" -cf "$kept.part" .
    mv "$kept.part" "$kept"
  fi
  on_board "$1" 'mkdir /tmp/peer && tar -C /tmp/peer -xf -' <"$kept"
}

# The instructions that the board has run so far, in millions.
busy() { on_board "$board" 'cat /proc/uptime' | awk '{ printf "%.0f", ($1 - $2) * 1000 }'; }

# usage: by_boardtap READS BUFFER_KB
by_boardtap() {
  "$boardtap" record -v -t "qemu:$board" -e raw_syscalls -s "$2K" --force \
    -o "$work/trace.btr" -c "/tmp/workload cost $1" 2>"$work/log" || fail "$(cat "$work/log")"
  events=$(sed -n 's/.*wrote .*: \([0-9]*\) events, .*, 0 lost$/\1/p' "$work/log")
  ((${events:-0} >= 2 * $1)) || fail "boardtap lost events: $(cat "$work/log")"
}

# usage: by_trace_cmd READS BUFFER_KB
by_trace_cmd() {
  on_board "$board" "cd /tmp && rm -f trace.dat && LD_LIBRARY_PATH=peer peer/trace-cmd record \
    -b $2 -e raw_syscalls /tmp/workload cost $1 >&2 && cat trace.dat" \
    >"$work/trace.dat" 2>"$work/log" || fail "$(cat "$work/log")"
  ! grep -q 'overrun: [1-9]' "$work/log" || fail "trace-cmd lost events"
  cat "$work/log"
}

per_read() { sed -n 's/^ns_per_read //p' "$work/out" | grep . || fail "the workload did not run"; }

# usage: in_all TOOL READS    In millions.
in_all() {
  local start
  start=$(busy)
  "by_${1/-/_}" "$2" 2048 >"$work/out"
  echo $(($(busy) - start - plain * $2 / 1000000))
}

row='%-6s %-10s %15s %19s %10s %18s %9s\n'
# shellcheck disable=SC2059 # The format is the constant above.
show() { printf "$row" "$@"; }

show board tool 'burst, per read' 'sustained, per read' 'in all, M' 'in all, each read' 'file, KB'
for board; do
  start_board "$board,icount"
  put_program "$board" tests/programs/workload.c
  put_trace_cmd "$board"
  on_board "$board" "/tmp/workload cost $burst" >"$work/out"
  plain=$(per_read)
  for tool in trace-cmd boardtap; do
    "by_${tool/-/_}" "$burst" 8192 >"$work/out"
    in_burst=$(per_read)
    fixed=$(in_all "$tool" "$few")
    whole=$(in_all "$tool" "$sustained")
    in_sustained=$(per_read)
    file=$work/trace.dat
    [[ $tool == trace-cmd ]] || file=$work/trace.btr
    show "$board" "$tool" $((in_burst - plain)) $((in_sustained - plain)) "$whole" \
      $(((whole - fixed) * 1000000 / (sustained - few))) $(($(stat -c %s "$file") / 1024))
  done
  say "$(grep -o '[0-9]* bytes of pages.*' "$work/log")"
  stop_board "$board"
done
