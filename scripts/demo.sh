# shellcheck shell=bash
# ./dev demo

# Runs a command, first showing it as one would type it.
show() {
  local word line=
  for word; do
    [[ $word =~ ^[-[:alnum:]./:]+$ ]] || word=${word@Q}
    line+=" $word"
  done
  echo "\$$line"
  "$@"
}

demo() {
  step "Building boardtap and its agent for ARMv7"
  build boardtap agent-armv7

  step "Starting an emulated ARMv7 board"
  if [[ $(build/boardtap board list armv7) != *running* ]]; then
    trap 'build/boardtap board stop armv7' EXIT
  fi
  show build/boardtap board start armv7
  show build/boardtap board shell armv7 uname -srm

  step "A probe in the board's kernel"
  show build/boardtap run -t qemu:armv7 --explain \
    -e 'probe vfs.read { printf("read performed\n"); exit() }' -c 'grep -q Linux /proc/version'

  step "A histogram of the sizes of reads, each second, while the size grows"
  # shellcheck disable=SC2016 # The board's shell expands it.
  show build/boardtap run -t qemu:armv7 examples/read-sizes.stp -c \
    'for size in 16 64 512 4096 16384; do dd if=/dev/zero of=/dev/null bs=$size count=500 status=none; sleep 1; done'

  step "Done. './dev build' adds the agents for other boards; the README goes on from here."
}
