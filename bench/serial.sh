#!/bin/bash
# How long runs take on armv6 through a pseudo-terminal held to 115,200 baud, sound and then with
# 1 byte in 2,000 damaged. Each logs in, and out again.
#
# usage: ./dev bench serial [ROUNDS]
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"

rounds=${1:-9}
script='probe vfs.read { printf("read performed\n"); exit() }'

# usage: one_run DEVICE    Prints the seconds from its start to its end.
one_run() {
  timed "$work/out" "$boardtap" run -t "serial:$1,115200" -e "$script" -c 'cat /dev/null'
  [[ $(<"$work/out") == 'read performed' ]] || fail "a run printed '$(<"$work/out")'"
  echo "$seconds"
}

# usage: bench_line TITLE ONE_IN
bench_line() {
  local device first later round
  on_board armv6 'rm -r /tmp/boardtap-0'
  coproc line { exec build/tests/bad_line 115200 "$2" 1 "$console"; }
  read -r device <&"${line[0]}"
  first=$(one_run "$device")
  mapfile -t later < <(for ((round = 0; round < rounds; round++)); do one_run "$device"; done | sort -n)
  ((${#later[@]} == rounds)) || fail "a later run failed"
  printf '%-20s %9s %13s %14s\n' "$1" "$first" "${later[rounds / 2]}" "${later[-1]}"
  # shellcheck disable=SC2154 # coproc sets it.
  kill "$line_PID"
  wait || true
}

build boardtap agent-armv5 bad_line
start_board armv6
"$boardtap" list -t qemu:armv6 -L 'kernel.function("vfs_read")' >/dev/null # Fetches the vmlinux.
console=$("$boardtap" board list armv6 | sed 's/.* //')
printf '%-20s %9s %13s %14s\n' line 'first, s' 'later, median' 'later, slowest'
bench_line sound 0
bench_line '1 in 2,000 damaged' 2000
