# shellcheck shell=sh disable=SC2154,SC2034,SC2317
# What a board's shell runs to start the agent. It is sent as one compound command, less comments,
# after folder.sh and lines that set "$@" to the places to try, $tag, $may_sudo, $unpackers and, for
# each agent, $sha256_NAME, $md5_NAME and $size_NAME. They also define match_cpu().
#
# A shell may read ahead on its input, so the host sends nothing more until it is told to. Each
# line for the host is "TAG: WORDS", which tells it from whatever a login prints.
set +euC

say() { printf '\n%s: %s\n' "$tag" "$*"; }
fail() {
  say "$@"
  exit 1
}

choose_agent() {
  kind=$(uname -sm)
  [ -n "$kind" ] || fail missing uname
  agent=host
  match_cpu || [ "$kind" = "Linux $host_machine" ] || fail unsupported "$kind"
  eval "sha256=\$sha256_$agent md5=\$md5_$agent size=\$size_$agent"
  [ -n "$size" ] || fail unbuilt "$agent"
  # The name holds the hash's first 16 digits.
  file=boardtap-${sha256%????????????????????????????????????????????????}
}

choose_tools() {
  for tool in id ls mkdir chmod mv rm cat; do
    command -v "$tool" >/dev/null || fail missing "$tool"
  done
  if command -v sha256sum >/dev/null; then
    hasher=sha256sum sum=$sha256
  elif command -v md5sum >/dev/null; then
    hasher=md5sum sum=$md5
  else
    fail missing sha256sum or md5sum
  fi
}

is_intact() {
  [ -f "$1" ] && [ ! -L "$1" ] && [ -x "$1" ] || return
  found=$("$hasher" "$1")
  [ "${found%% *}" = "$sum" ]
}

copy_input() {
  if head -c 1 </dev/null >/dev/null 2>&1; then head -c "$size"; else dd bs=1 count="$size"; fi
}

receive() {
  trap 'rm -f "$part"; exit 1' HUP PIPE TERM
  # Agents of other versions, and uploads cut short. A recent one may be about to start.
  # A relay stays, since it may be the one in use.
  find . -maxdepth 1 -type f -name 'boardtap-*' ! -name 'boardtap-r*' -mmin +10 -exec rm -f {} \;
  for unpack in $unpackers cat; do command -v "$unpack" >/dev/null && break; done
  say send "$agent" "$unpack"
  read -r size
  # All of it is read even if the disk is full, so that none is left over for the next attempt.
  copy_input | {
    "$unpack" >"$part"
    cat >/dev/null
  }
  why='has no room for the agent, or the link damaged it'
  chmod 700 "$part" && is_intact "$part" && mv -f "$part" "$file"
  received=$?
  rm -f "$part"
  trap - HUP PIPE TERM
  return "$received"
}

have_agent() { is_intact "$file" || receive; }

# Returns only if sudo will not do. Otherwise the host sends the password, the tag and this script
# again. sudo may or may not read the first, so all up to the tag is passed over.
become_root() {
  if ! sudo -kn sh -c : </dev/null 2>/dev/null; then
    say password
    IFS= read -r password
    [ -n "$password" ] || return
    if ! words=$(printf '%s\n' "$password" | sudo -kS -p '' sh -c : 2>&1); then
      say unsudo "${words##*sudo: }"
      return
    fi
  fi
  say sudo
  # shellcheck disable=SC2016
  exec sudo -kS -p '' sh -c 'while read -r l && [ "$l" != "$0" ]; do :; done; exec sh' "$tag"
}

# The shell stays, since only a parent can tell that the agent was killed. It outlasts the signals
# on which the agent ends in order: an ssh server may close the link when its child has gone.
run_agent() {
  trap : HUP INT TERM
  "./$file"
  ended=$?
  [ "$ended" -le 128 ] || echo "boardtap agent: died of signal $((ended - 128))" >&2
  exit "$ended"
}

if [ -t 0 ] || [ -t 1 ]; then fail terminal; fi
choose_agent
choose_tools
user=$(id -u)
if [ "$user" != 0 ] && "$may_sudo" && [ "$agent" != host ] && command -v sudo >/dev/null; then
  become_root
fi
part=boardtap-$tag
for place; do
  if try_place have_agent; then
    say start "$folder/$file"
    run_agent
  fi
  [ -z "$why" ] || say skip "$place $why"
done
fail nowhere
