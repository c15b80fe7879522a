# shellcheck shell=bash disable=SC2154
# Judges what a tool printed, which is in $work/out. The workload makes $hits reads of one byte.

# The tracer, its link and the meter read a little too.
readonly other_reads=500

is_about_hits() { [[ $1 =~ ^[0-9]+$ ]] && (($1 >= hits && $1 <= hits + other_reads)); }

# usage: buckets TOOL    Prints "LEAST COUNT" for each row of a histogram. ply gives times in ns, us or ms.
buckets() {
  case $1 in
    boardtap) sed -nE 's/^ *([0-9]+) \|[@ ]* ([0-9]+)$/\1 \2/p' ;;
    bpftrace) sed -nE 's/^\[([0-9]+[KMG]?)[^])]*[])] +([0-9]+) .*/\1 \2/p' ;;
    ply) sed -nE 's/^\s*(\[ *([0-9.]+[kMGnum]?)s?,[^])]*[])]|([0-9]+))\s+([0-9]+)\s.*/\2\3 \4/p' ;;
  esac <"$work/out" | sed 's,n,,; s,[ku],K,; s,m,M,' | numfmt --from=iec
}

# usage: is_right TOOL JOB
is_right() {
  case $2 in
    filter) ! grep -qa never "$work/out" ;;
    counter) is_about_hits "$(grep -aoE '[0-9]+\s*$' "$work/out" | tr -d ' \t')" ;;
    keyed) grep -qaE "(^|workload.*\s)$hits\s*$" "$work/out" ;;
    histogram) is_about_hits "$(buckets "$1" | awk '$1 <= 1 { sum += $2 } END { print sum }')" ;;
    # A read takes hundreds of instructions at least.
    latency) is_about_hits "$(buckets "$1" | awk '$1 >= 256 && $1 < 2^24 { sum += $2 } END { print sum }')" ;;
    print) [[ $(grep -aE '^[0-9]+ 1$' "$work/out" | uniq -c) =~ ^\ *$hits\ [0-9]+\ 1$ ]] ;;
  esac
}

# usage: judge TOOL JOB    Prints what is wrong, if anything.
judge() {
  is_right "$@" && return
  if [[ $2 == print ]]; then echo loses; else echo wrong; fi
}
