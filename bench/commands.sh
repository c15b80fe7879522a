#!/bin/bash
# What the commands and ready tools cost the board for each system call of a load, in instructions,
# beside strace and perf trace. docs/reference/performance.md has the method.
#
# usage: ./dev bench commands [--alone] [--reads N] [BOARD...] [LOAD...] [JOB...]
#   --alone   leaves out the peers
#   LOAD      reads: a loop of read(). sqlite: Debian's sqlite3, which commits one row at a time
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"
source bench/common/perf.sh

tools=(syscalls summary syscount slowcalls opensnoop)
scripts=(maximum file-name user-stack kernel-stack)
peers=(strace perf)
reads=20000
rows=500
boards=()
loads=()
chosen=()
while (($# > 0)); do
  case $1 in
    --alone) peers=() ;;
    --reads) reads=${2:-} && shift ;;
    armv7 | arm64) boards+=("$1") ;;
    reads | sqlite) loads+=("$1") ;;
    *)
      [[ " ${tools[*]} ${scripts[*]} " == *" $1 "* ]] || fail "'$1' is no option, board, load or job: see the top of $0"
      chosen+=("$1")
      ;;
  esac
  shift || true
done
[[ $reads =~ ^[1-9][0-9]{3,6}$ ]] || fail "--reads takes a number from 1000 to 9999999"
((${#boards[@]} > 0)) || boards=(armv7 arm64)
((${#loads[@]} > 0)) || loads=(reads sqlite)
((${#chosen[@]} > 0)) || chosen=("${tools[@]}" "${scripts[@]}")

equip() {
  local architecture=armhf i
  [[ $board != arm64 ]] || architecture=arm64
  put_program "$board" tests/programs/workload.c
  put_program "$board" bench/common/meter.c -shared -fPIC -DPRELOAD
  ((${#peers[@]} == 0)) || put_perf "$board"
  on_board "$board" 'mkdir -p /tmp/peer && tar -C /tmp/peer -xf -' <"$(tests/support/debian-programs "$architecture")"
  {
    echo 'drop table if exists t; create table t(a, b);'
    for ((i = 0; i < rows; i++)); do echo "insert into t values ($i, hex(zeroblob(40)));"; done
  } | on_board "$board" 'cat >/tmp/rows.sql'
}

# usage: launch TOOL JOB    Prints the tool's answer. A peer's stays on the board while the load runs.
launch() {
  local peer=LD_LIBRARY_PATH=/tmp/peer
  on_board "$board" 'rm -f /tmp/rows.db /tmp/answer'
  case $1.$2 in
    boardtap.syscalls) "$boardtap" syscalls -t "qemu:$board" -c "$command"; return ;;
    boardtap.summary) "$boardtap" syscalls -t "qemu:$board" --summary -c "$command"; return ;;
    boardtap.sys* | boardtap.slowcalls | boardtap.opensnoop) "$boardtap" run "$2" -t "qemu:$board" -c "$command"; return ;;
    boardtap.*) "$boardtap" run -t "qemu:$board" "bench/commands/$2.stp" -c "$command"; return ;;
    nothing.*) on_board "$board" "$command"; return ;;
    strace.syscalls) peer+=' /tmp/peer/strace -f -T' ;;
    strace.summary | strace.syscount) peer+=' /tmp/peer/strace -f -c' ;;
    strace.opensnoop) peer+=' /tmp/peer/strace -f --seccomp-bpf -e trace=openat' ;;
    perf.syscalls) peer+=' /tmp/peer/perf trace -m 1024' ;;
    perf.summary | perf.syscount) peer+=' /tmp/peer/perf trace -m 1024 -s' ;;
    perf.slowcalls) peer+=' /tmp/peer/perf trace -m 1024 --duration 10' ;;
    perf.opensnoop) peer+=' /tmp/peer/perf trace -e openat' ;;
  esac
  on_board "$board" "$peer -o /tmp/answer $command && cat /tmp/answer"
}

# usage: has_peer TOOL JOB
has_peer() { [[ " ${tools[*]} " == *" $2 "* && $1.$2 != strace.slowcalls ]]; }

# usage: counted TOOL JOB    Prints how many of the load's `call` the answer shows.
counted() {
  case $1.$2 in
    *.syscalls) grep -ac "[ :]$call(" ;;
    strace.*) awk -v call="$call" '$NF == call { print $4 }' ;;
    *.summary | perf.*) awk -v call="$call" '$1 == call { sum += $2 } END { print sum }' ;;
    *.syscount) awk -v call="${call%64}" '$NF == call { print $1 }' ;;
    *) sed -n 's/^hits //p' ;;
  esac <"$work/out"
}

# usage: is_right TOOL JOB    The meter opens a file and sleeps, and its few reads vary in number.
is_right() {
  local count
  case $2 in
    slowcalls) grep -qa nanosleep "$work/out" ;;
    opensnoop) (($(grep -ac 'openat(\|/proc/timer_list' "$work/out") >= 4)) ;;
    maximum) grep -qxE 'most [0-9]{4,}' "$work/out" ;;
    *) count=$(counted "$@") && ((${count:-0} > made - 100 && count < made + 100)) ;;
  esac
}

# usage: measure TOOL JOB    Sets `spent` and `rss`, and `verdict` to what is wrong, if anything.
measure() {
  say "$board, $load: $2, $1"
  verdict=
  launch "$@" >"$work/out" 2>"$work/err" </dev/null || verdict=fails
  read -r _ spent rss < <(grep -a '^meter ' "$work/err") || verdict=fails
  if grep -qaiE 'lost ([0-9]|up to|the program)' "$work/err" "$work/out"; then verdict=loses; fi
  [[ -z $verdict ]] || say "$(grep -av '^meter ' "$work/err" | tail -3)"
}

# usage: price TOOL JOB    Sets `cost`, and `cell` to that with its verdict.
price() {
  measure "$@"
  [[ -n $verdict ]] || is_right "$@" || verdict=wrong
  cost=$(((spent - unprobed) / calls))
  cell=$cost${verdict:+, $verdict}
  [[ $verdict != fails ]] || cell=fails
}

row() { printf '%-13s %14s %14s %14s %8s %9s\n' "$@"; }

compare() {
  local job=$1 ours cells=(- - -) best='' memory i
  price boardtap "$job"
  [[ $verdict != wrong ]] || fail "boardtap's answer to $job on $board is wrong: $(head "$work/out")"
  ours=$cost cells[0]=$cell memory="$rss KB"
  for i in "${!peers[@]}"; do
    has_peer "${peers[i]}" "$job" || continue
    price "${peers[i]}" "$job"
    cells[i + 1]=$cell
    if [[ -z $verdict ]] && ((cost < ${best:-cost + 1})); then best=$cost; fi
  done
  row "$job" "${cells[@]}" "$(ratio "$ours" "$best")" "$memory"
}

bench_load() {
  local job
  command="env LD_LIBRARY_PATH=/tmp/peer LD_PRELOAD=/tmp/meter"
  if [[ $load == reads ]]; then
    command+=" /tmp/workload cost $reads" call=read calls=$reads made=$reads
  else
    command+=" /tmp/peer/sqlite3 -init /tmp/rows.sql /tmp/rows.db .exit" call=pwrite64
    measure strace summary
    made=$(counted strace summary)
    calls=$(call=total counted strace summary)
  fi
  measure nothing unprobed
  [[ -z $verdict ]] || fail "the load failed: $(cat "$work/err")"
  unprobed=$spent
  echo "$board, $load: instructions added to each of $calls calls, which take $((unprobed / calls)) unprobed"
  row job boardtap strace 'perf trace' 'to peer' RSS
  for job in "${chosen[@]}"; do
    [[ $load != reads && " ${scripts[*]} " == *" $job "* ]] || compare "$job"
  done
  echo
}

build boardtap agent-armv7 agent-arm64
for board in "${boards[@]}"; do
  start_board "$board,icount"
  equip
  for load in "${loads[@]}"; do bench_load; done >"$work/table"
  stop_board "$board"
  cat "$work/table"
done
