# shellcheck shell=bash
# What the benchmarks share. Each is one script, bench/NAME.sh, which sources this file and is run
# by `./dev bench NAME`. It prints its figures on standard output, and fails if an answer is wrong.
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../.."

boardtap=$PWD/build/boardtap
# Removed at the end, with the boards, which are apart from any that the user has left running.
work=$(mktemp -d)
export BOARDTAP_STATE=$work/boards
started=()

clean_up() {
  local name
  for name in "${started[@]}"; do "$boardtap" board stop "$name" >/dev/null 2>&1; done
  rm -rf "$work"
}
trap clean_up EXIT

say() { echo "bench: $*" >&2; }

fail() {
  echo "error: $*" >&2
  exit 1
}

# usage: build TARGET...
build() { ./dev build "$@" >&2; }

# usage: start_board NAME[,icount]    It is then the target qemu:NAME.
start_board() {
  started+=("${1%%,*}")
  "$boardtap" board start "$1" >&2
}

stop_board() { "$boardtap" board stop "$1" >&2; }

# usage: on_board NAME COMMAND
on_board() { "$boardtap" board shell "$1" "$2"; }

# usage: put_program BOARD FILE.c [FLAG...]    Builds it, as /tmp/FILE there and $work/BOARD/FILE here.
put_program() {
  local name compiler=arm-linux-gnueabihf-gcc
  name=$(basename "$2" .c)
  [[ $1 != arm64 ]] || compiler=aarch64-linux-gnu-gcc
  mkdir -p "$work/$1"
  "$compiler" -O2 -g -pthread "${@:2}" -o "$work/$1/$name"
  on_board "$1" "cat >/tmp/$name && chmod +x /tmp/$name" <"$work/$1/$name"
}

# usage: ratio A B    B may be empty.
ratio() { awk -v a="$1" -v b="$2" 'BEGIN { if (b == "") print "-"; else printf "%.2f", a / b }'; }

# usage: timed OUTPUT COMMAND...    Sets `seconds` and `megabytes`, its peak RSS.
timed() {
  /usr/bin/time -f '%e %M' -o "$work/time" "${@:2}" >"$1"
  # shellcheck disable=SC2034 # The benchmarks read it.
  read -r seconds megabytes <"$work/time"
  megabytes=$((megabytes / 1024))
}
