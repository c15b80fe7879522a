#!/bin/bash
# What a hit costs, in board instructions, beside bpftrace and ply. docs/reference/performance.md has the
# method.
#
# usage: ./dev bench probes [--hits N] [--alone] [--smp] [BOARD...] [JOB...]
#   --alone   leaves out the peers
#   --smp     boots with a second CPU that stays offline, so that every tool runs its code for several
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"
source bench/probes/peers.sh
source bench/probes/answers.sh

hits=200000
tools=(boardtap bpftrace ply)
emulator_options=()
boards=()
chosen=()

while (($# > 0)); do
  case $1 in
    --hits) hits=${2:-} && shift ;;
    --alone) tools=(boardtap) ;;
    --smp) emulator_options+=(-smp 2 -append 'console=ttyAMA0 quiet panic=-1 maxcpus=1') ;;
    armv7 | arm64) boards+=("$1") ;;
    *)
      [[ -f bench/probes/$1.stp ]] || fail "'$1' is no option, board or job: see the top of $0"
      chosen+=("$1")
      ;;
  esac
  shift || true
done
[[ $hits =~ ^[1-9][0-9]{3,6}$ ]] || fail "--hits takes a number from 1000 to 9999999"
((${#boards[@]} > 0)) || boards=(armv7 arm64)
((${#chosen[@]} > 0)) || chosen=(filter counter keyed histogram latency print)
load="/tmp/meter run /tmp/workload cost $hits"

# Of two values for an option QEMU takes the last, so a script of its name can change the board.
boot() {
  local board=$1 name=qemu-system-arm initrds=(initrd)
  [[ $board != arm64 ]] || name=qemu-system-aarch64
  ((${#tools[@]} == 1)) || initrds+=("$(peers_archive "$board")")
  mkdir -p "$work/bin"
  cat >"$work/bin/$name" <<END
#!/bin/bash
cat ${initrds[*]@Q} >${work@Q}/initrd
exec '$(command -v "$name")' "\$@" -initrd ${work@Q}/initrd ${emulator_options[*]@Q}
END
  chmod +x "$work/bin/$name"
  PATH=$work/bin:$PATH start_board "$board,icount"
  rm "$work/initrd"
}

equip() {
  local board=$1 program
  for program in tests/programs/workload.c bench/common/meter.c bench/probes/empty.c; do
    put_program "$board" "$program" -static
  done
  # Checking the agent's hash is the last thing that the board does before it starts it.
  # The static shell would run its own sha256sum.
  on_board "$board" 'rm -r /usr/lib/static'
  on_board "$board" 'cat >/usr/sbin/sha256sum && chmod +x /usr/sbin/sha256sum' <<'END'
#!/bin/sh
busybox sha256sum "$@" && exec /tmp/meter mark
END
  ((${#tools[@]} > 1)) || return 0
  tar -c -C bench probes | on_board "$board" 'tar -x -C /tmp'
  # shellcheck disable=SC2016 # The board's shell expands it.
  on_board "$board" 'for each in dev proc sys tmp; do mount -o rbind /$each /peers/$each; done'
}

# usage: launch TOOL BOARD JOB
launch() {
  local switch=/proc/sys/net/core/bpf_jit_enable command
  # bpftrace gets a buffer as large as ours, and like ours writes its lines in batches.
  case $1 in
    boardtap) "$boardtap" run -t "qemu:$2" "bench/probes/$3.stp" -c "$load"; return ;;
    nothing) command=$load ;;
    empty) command="/tmp/empty $3 $load" ;;
    bpftrace) command="BPFTRACE_PERF_RB_PAGES=1024 chroot /peers bpftrace -q -B full -c '$load' /tmp/probes/$3.bt" ;;
    ply) command="chroot /peers ply -c '$load' /tmp/probes/$3.ply" ;;
  esac
  on_board "$2" "before=\$(cat $switch); echo ${jit:-1} >$switch; /tmp/meter mark
    $command; status=\$?; echo \$before >$switch; exit \$status"
}

# usage: measure TOOL BOARD JOB    Sets `spent`, `start_up` and `rss`. Fails if the tool does.
measure() {
  local status=0
  say "$2: $3, $1"
  launch "$@" >"$work/out" 2>"$work/err" </dev/null || status=$?
  read -r _ start_up spent rss < <(grep -a '^meter ' "$work/err") || return 1
  return "$status"
}

per_hit() { echo $(((spent - unprobed + hits / 2) / hits)); }

row() { printf '%-10s %9s %14s %14s %6s %8s %8s %9s %7s\n' "$@"; }

# The 32-bit JIT refuses much, and Debian's kernel does not then fall back on the interpreter.
measure_peer() { measure "$@" || { [[ $2 == armv7 ]] && jit=0 measure "$@"; }; }

# usage: compare BOARD JOB FLOOR
compare() {
  local board=$1 job=$2 ours best='' cells=(- -) i cost verdict notes
  measure boardtap "$board" "$job" || fail "boardtap failed: $(cat "$work/err")"
  verdict=$(judge boardtap "$job")
  [[ -z $verdict ]] || fail "boardtap's answer to $job on $board: $verdict"
  ours=$(per_hit)
  notes=("$(ratio "$start_up" 1000000) M" "$rss KB")
  for ((i = 1; i < ${#tools[@]}; i++)); do
    cells[i - 1]=fails
    if ! measure_peer "${tools[i]}" "$board" "$job"; then
      if grep -qai 'lost [0-9]' "$work/err"; then cells[i - 1]=loses; fi
      continue
    fi
    cost=$(per_hit)
    verdict=$(judge "${tools[i]}" "$job")
    cells[i - 1]=$cost${verdict:+, $verdict}
    if [[ -z $verdict ]] && ((cost < ${best:-cost + 1})); then best=$cost; fi
    say "${tools[i]} started in $((start_up / 1000000)) M instructions, with a peak RSS of $rss KB"
  done
  row "$job" "$ours" "${cells[@]}" "$3" "$(ratio "$ours" "$best")" "$(ratio "$ours" "$3")" "${notes[@]}"
}

bench_board() {
  local board=$1 job entry both
  boot "$board"
  equip "$board"
  measure nothing "$board" unprobed || fail "the workload failed: $(cat "$work/err")"
  unprobed=$spent
  measure empty "$board" entry || fail "the empty program failed: $(cat "$work/err")"
  entry=$(per_hit)
  measure empty "$board" return || fail "the empty program failed: $(cat "$work/err")"
  both=$(per_hit)
  {
    echo "$board: instructions added to each of $hits reads, which take $((unprobed / hits)) unprobed"
    row job boardtap bpftrace ply empty 'to peer' 'to empty' start-up RSS
    for job in "${chosen[@]}"; do
      if [[ $job == latency ]]; then compare "$board" "$job" "$both"; else compare "$board" "$job" "$entry"; fi
    done
    echo
  } >"$work/table"
  stop_board "$board"
  cat "$work/table"
}

build boardtap "${boards[@]/#/agent-}"
for each in "${boards[@]}"; do bench_board "$each"; done
