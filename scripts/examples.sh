# shellcheck shell=bash
# ./dev examples: how many of SystemTap's example scripts run unchanged.

examples_folder=/usr/share/systemtap/examples

# usage: run_example NAME LOG. It passes if boardtap does: no error, and no event lost.
run_example() {
  local file=$examples_folder/$1 seconds=1 arguments=()
  # Long enough for a script that reports every five seconds to do so.
  ! grep -Eq 'timer\.(s|sec)\((5|%)|timer\.ms\(5000|interval=5' "$file" || seconds=6
  # With no argument, these only print their usage.
  case $1 in
    network/tcp_trace.stp) arguments=('127.0.0.*:*-127.0.0.*:*') ;;
    general/eventcount.stp) arguments=(syscall_any) ;;
  esac
  timeout 300 build/boardtap run -t "qemu:$board" --push "build/tests/programs/$board/activity" \
    -c "./activity mixed $seconds" "$file" "${arguments[@]}" </dev/null >"$2.out" 2>"$2.err"
}

# usage: examples [NAME...]
examples() {
  local board=${BOARD:-armv7} names=("$@") name log passed=0 waiting=0
  (($# > 0)) || mapfile -t names <scripts/examples.txt
  step "Building"
  build boardtap "agent-$board" "programs-$board"
  if [[ $(build/boardtap board list "$board") != *running* ]]; then
    # shellcheck disable=SC2064 # The name is local.
    trap "build/boardtap board stop $board" EXIT
    build/boardtap board start "$board"
  fi

  step "Running the examples on $board; their output is in build/example-logs"
  for name in "${names[@]}"; do
    log=build/example-logs/${name%.stp}
    mkdir -p "${log%/*}"
    if run_example "$name" "$log"; then
      echo "ok      $name"
      passed=$((passed + 1))
    else
      echo "FAILED  $name: $(grep -m1 error "$log.err" || echo "see $log.err")"
      ! grep -Eqs 'usym|ubacktrace|umodname' "$examples_folder/$name" || waiting=$((waiting + 1))
    fi
  done
  echo "$passed of ${#names[@]} examples run ($((passed * 100 / ${#names[@]}))%)."
  ((waiting == 0)) ||
    echo "$waiting of the rest need programs' symbols or stacks. Without them: $passed of $((${#names[@]} - waiting))."
  ((passed * 10 >= ${#names[@]} * 9))
}
