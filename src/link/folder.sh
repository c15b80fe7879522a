# shellcheck shell=sh disable=SC2154,SC2034
# How a board's shell finds boardtap a private folder that lets programs run. It needs $user, the
# login's uid, and $part, a name for a scratch file.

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
    read -r mode _ owner group _
    # Android's /data/local/tmp belongs to the user "shell", in whose group no one else logs in.
    case $mode:$owner:$group:$user in drwxrwx--x*:2000:2000:2000) exit 0 ;; esac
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

# usage: try_place FUNCTION    Runs it in boardtap's folder in $place. If that fails, $why says why.
try_place() {
  why=
  case $place in /*) [ -d "$place" ] || return ;; *) return 1 ;; esac
  folder=${place%/}/boardtap-$user
  { enter_private_folder && can_run_here && "$1"; } 2>/dev/null && return
  [ -z "$made" ] || rmdir "$folder" 2>/dev/null
  return 1
}
