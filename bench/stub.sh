#!/bin/bash
# Probes by stubs: what a hit costs, how many functions take one, and that a busy program
# comes to no harm. docs/internals/stub.md has the method.
#
# usage: ./dev bench stub [cost] [coverage] [rounds] [stress]
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"

calls=50000

# usage: hit_cost BOARD SUFFIX VALUE    The probe adds VALUE, which must come to a sum that fits it.
hit_cost() {
  local lines
  mapfile -t lines < <("$boardtap" run -t "qemu:$1" --push "$work/hits" -c "./hits $calls" -e "
    global n; probe process(\"./hits\").function(\"probed\")$2 { n += $3 } probe end { println(n) }")
  local sum=$calls
  [[ $3 == 1 ]] || sum=$((calls * (calls - 1) / 2))
  [[ ${lines[1]:-} == "$sum" ]] || fail "the probe on $1 summed to ${lines[1]:-nothing}, not $sum"
  echo $((lines[0] - unprobed))
}

cost() {
  build boardtap agent-armv7 agent-arm64
  arm-linux-gnueabihf-gcc -O2 -g -mthumb bench/stub/hits.c -o "$work/hits"
  echo "| Added instructions a hit | counter | with an argument | return |"
  echo "|---|---|---|---|"
  local board counter argument returned
  for board in armv7 arm64 vendor; do
    start_board "$board,icount"
    unprobed=$("$boardtap" run -t "qemu:$board" --push "$work/hits" -c "./hits $calls" -e 'probe end {}' 2>/dev/null)
    counter=$(hit_cost "$board" "" 1)
    # shellcheck disable=SC2016 # It is the script's variable.
    argument=$(hit_cost "$board" "" '$number')
    returned=$(hit_cost "$board" .return 1)
    echo "| $board | $counter | $argument | $returned |"
    stop_board "$board"
  done
}

coverage() {
  build bench_stub_coverage
  tar -x -C "$work" -f "$(tests/support/debian-programs armhf)" ./libsqlite3.so.0
  build/bench_stub_coverage "$work/libsqlite3.so.0" "$(arm-linux-gnueabihf-gcc -print-file-name=libc.so.6)"
}

rounds() {
  build boardtap agent-armv7 programs-arm32
  start_board armv7
  local found
  found=$(tests/support/stub-rounds "$boardtap" armv7 build/tests/programs/arm32/harmless 200)
  [[ $found == ok ]] || fail "the program was harmed: $found"
  echo "200 rounds did the program no harm"
  stop_board armv7
}

stress() {
  build boardtap standalone-armv7 standalone-arm64 restless-armv7 restless-arm64
  local board found
  for board in armv7 arm64; do
    start_board "$board"
    found=$(tests/support/stress-rounds "$boardtap" "$board" "build/tests/programs/$board" 14 500)
    [[ $found == ok ]] || fail "the program was harmed on $board: $found"
    echo "500 rounds on $board did the program no harm"
    stop_board "$board"
  done
}

(($# > 0)) || set -- cost coverage
for part; do
  [[ $part =~ ^(cost|coverage|rounds|stress)$ ]] || fail "'$part' is no part of it: see the top of $0"
  "$part"
done
