# shellcheck shell=sh disable=SC2154
# What a board's shell runs to start the agent. It is sent as one compound command, less comments,
# after lines that set $tag and, for each agent, $sha256_NAME, $md5_NAME and $size_NAME.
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
  case $kind in
    # armv8l is how a 64-bit kernel names itself to a 32-bit login.
    'Linux aarch64' | 'Linux arm64' | 'Linux armv8l') agent=arm64 ;;
    'Linux armv7l') grep -qE 'vfpv[34]' /proc/cpuinfo && agent=armv7 || agent=armv5 ;;
    'Linux armv'[56]*l) agent=armv5 ;;
    "Linux $host_machine") agent=host ;;
    '') fail missing uname ;;
    *) fail unsupported "$kind" ;;
  esac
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

# The folder is judged from inside, so it cannot be swapped after the check. The agent finds it
# again by name, so no one else may be able to rename it either.
enter_private_folder() {
  why='cannot be written'
  made=
  [ -d "$folder" ] || { mkdir -m 700 "$folder" && made=yes; } || [ -d "$folder" ] || return
  why="holds a boardtap-$user that is not a private folder"
  # shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef.
  cd -P "$folder" && [ ! -L "$folder" ] && [ "$folder" -ef . ] || return
  # shellcheck disable=SC2012
  ls -ldn . .. | {
    read -r mode _ owner _
    case $mode:$owner in drwx--[-S]---*:"$user") ;; *) exit 1 ;; esac
    read -r mode _ owner _
    case $owner in 0 | "$user") ;; *) exit 2 ;; esac
    case $mode in d????-??-* | d????????[tT]*) ;; *) exit 2 ;; esac
  }
  case $? in
    1) return 1 ;;
    2) why='can be changed by other users' && return 1 ;;
  esac
}

# Only trying tells: BusyBox's test -x does not know of noexec mounts.
can_run_here() {
  why='cannot be written'
  true >"$part" || return
  why='does not let programs run'
  chmod 700 "$part" && "./$part"
  runs=$?
  rm -f "$part"
  return $runs
}

copy_input() {
  if head -c 1 </dev/null >/dev/null 2>&1; then head -c "$size"; else dd bs=1 count="$size"; fi
}

receive() {
  trap 'rm -f "$part"; exit 1' HUP PIPE TERM
  # Agents of other versions, and uploads cut short. A recent one may be about to start.
  find . -maxdepth 1 -type f -name 'boardtap-*' -mmin +10 -exec rm -f {} \;
  say send "$agent"
  # All of it is read even if the disk is full, so that none is left over for the next attempt.
  copy_input | {
    cat >"$part"
    cat >/dev/null
  }
  why='has no room for the agent, or the link damaged it'
  chmod 700 "$part" && is_intact "$part" && mv -f "$part" "$file"
  received=$?
  rm -f "$part"
  trap - HUP PIPE TERM
  return $received
}

if [ -t 0 ] || [ -t 1 ]; then fail terminal; fi
choose_agent
choose_tools
user=$(id -u)
part=boardtap-$tag
for place in "$TMPDIR" /tmp /var/tmp /dev/shm /run /data/local/tmp "$HOME" /dev; do
  case $place in /*) [ -d "$place" ] || continue ;; *) continue ;; esac
  folder=${place%/}/boardtap-$user
  if { enter_private_folder && can_run_here && { is_intact "$file" || receive; }; } 2>/dev/null; then
    say start "$folder/$file"
    exec "./$file"
  fi
  [ -z "$made" ] || rmdir "$folder" 2>/dev/null
  say skip "$place $why"
done
fail nowhere
