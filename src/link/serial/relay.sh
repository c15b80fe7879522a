# shellcheck shell=sh disable=SC2154,SC2034,SC2317
# What a board's shell runs, after folder.sh, to put the relay in place and start it. "$@" are the
# places to try, $s ends in the relay's bytes as printf takes them, and $sum is what $hasher prints
# for those.
trap - QUIT TSTP
user=$(id -u)
part=$file-$$

put_relay() {
  # shellcheck disable=SC2059 # It is all escapes.
  printf "${s#*Z}" >"$part" && [ "$("$hasher" <"$part")" = "$sum  -" ] && chmod 700 "$part" &&
    mv -f "$part" "$file"
  put=$?
  rm -f "$part"
  return "$put"
}

for place; do
  try_place put_relay && exec "./$file" "$timeout"
done
exit 5
