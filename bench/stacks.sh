#!/bin/bash
# How many stacks of a real program reach its start: sqlite3, stripped on the board, with its debug
# files and libc's on the host. It fails under 95%.
# usage: ./dev bench stacks [BOARD...]
#
# sqlite3-dbgsym is in an archive that most mirrors lack, so Debian's source package is built here.
# shellcheck source=bench/common/setup.sh
source "$(dirname "$0")/common/setup.sh"

shopt -s inherit_errexit
least=95
cache=${XDG_CACHE_HOME:-$HOME/.cache}/boardtap/bench
(($# > 0)) || set -- armv7 arm64
build boardtap "${@/#/agent-}"

# usage: in_mirror ARCHITECTURE COMMAND...    Runs it with an apt that has the sources too.
in_mirror() {
  local root=$work/apt-$1
  if [[ ! -d $root ]]; then
    # shellcheck disable=SC2016 # mmdebstrap's shell expands these.
    mmdebstrap --quiet --mode=chrootless --variant=extract --skip=check/qemu --skip=cleanup \
      --architectures="$1" --setup-hook='sed -i "s/^deb \(.*\)/&\ndeb-src \1/" "$1/etc/apt/sources.list"' \
      --extract-hook='cp "$MMDEBSTRAP_APT_CONFIG" "$1/apt.conf"' bookworm "$root" >&2 </dev/null
  fi
  APT_CONFIG=$root/apt.conf "${@:2}" >&2
}

# usage: make_sqlite ARCHITECTURE FOLDER    Fills it with board/, root/ for --sysroot, and version.
make_sqlite() (
  local file id
  say "building Debian's sqlite3 for $1, once"
  mkdir -p "$work/$1" "$2/board"
  cd "$work/$1"
  in_mirror "$1" apt-get -qq source sqlite3
  cd sqlite3-*/
  dpkg-parsechangelog --show-field Version >"$2/version"
  # debian/rules exports the flags. Its own targets would need Tcl and readline for the board.
  # shellcheck disable=SC2016 # make expands these.
  dpkg-architecture --host-arch "$1" --command make -f debian/rules --eval 'shell: ; ./configure \
    --build $(DEB_BUILD_GNU_TYPE) --host $(DEB_HOST_GNU_TYPE) --enable-threadsafe --enable-fts4 \
    --enable-fts5 --disable-amalgamation --disable-static --disable-tcl --disable-readline && \
    $(MAKE) -j $(JOBS) sqlite3' shell JOBS="${JOBS:-$(nproc)}" >"$work/log" 2>&1 ||
    fail "$(tail -n 20 "$work/log")"
  local tools
  tools=$(dpkg-architecture --host-arch "$1" --query DEB_HOST_GNU_TYPE 2>/dev/null)
  for file in sqlite3 libsqlite3.so.0; do
    id=$(readelf -n ".libs/$file" | sed -n 's/.*Build ID: //p')
    id=$2/root/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug
    mkdir -p "${id%/*}"
    "$tools-objcopy" --only-keep-debug --compress-debug-sections ".libs/$file" "$id"
    "$tools-strip" --strip-unneeded -o "$2/board/$file" ".libs/$file"
  done
)

# usage: add_libc BOARD ARCHITECTURE SYSROOT    The debug files of the libc that the board has.
add_libc() {
  local id
  on_board "$1" "cat /lib/$([[ $1 == arm64 ]] && echo aarch64 || echo arm)-*/libc.so.6" >"$work/libc"
  id=$(readelf -n "$work/libc" | sed -n 's/.*Build ID: //p')
  id=$3/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug
  [[ ! -e $id ]] || return 0
  (cd "$work" && in_mirror "$2" apt-get -qq download libc6-dbg)
  dpkg-deb --extract "$work"/libc6-dbg_*_"$2".deb "$3"
  [[ -e $id ]] || fail "the mirror's libc6-dbg is not that of the libc on $1: make its image again"
}

cat >"$work/load.sql" <<'END'
create table t(id integer primary key, n, word, note);
with recursive c(i) as (select 1 union all select i + 1 from c where i < 20000)
  insert into t select i, i * 7919 % 1000, printf('%x', i * i), 'row ' || i * 1.5 from c;
create index by_word on t(word);
select count(*), avg(a.n) from t a join t b on a.word = b.word where a.note like '%1%';
select n, sum(id), length(group_concat(word)) from t group by n order by 2 desc limit 3;
select max(s) from (select sum(n) over (order by word rows 9 preceding) s from t);
select sum(json_extract(json_object('n', n, 'word', word), '$.n')) from t;
create virtual table words using fts5(note);
insert into words select note || ' ' || word from t where id % 4 = 0;
select count(*) from words where words match 'row';
update t set note = upper(note) where n < 300;
delete from t where n % 5 = 0;
vacuum;
pragma integrity_check;
END

row='%-6s %-20s %8s %16s %14s\n'
# shellcheck disable=SC2059 # The format is the constant above.
show() { printf "$row" "$@"; }

show board sqlite3 samples 'reach the start' 'with no gap'
short=()
for board; do
  architecture=armhf
  [[ $board != arm64 ]] || architecture=arm64
  kept=$cache/sqlite3-$architecture
  if [[ ! -d $kept ]]; then
    rm -rf "$kept.part"
    make_sqlite "$architecture" "$kept.part"
    mv "$kept.part" "$kept"
  fi
  start_board "$board,icount"
  add_libc "$board" "$architecture" "$kept/root"
  tar -cf - -C "$work" load.sql -C "$kept/board" . | on_board "$board" 'mkdir /tmp/sql && tar -C /tmp/sql -xf -'
  "$boardtap" profile -t "qemu:$board" -g -F 4999 --force -o "$work/profile.btr" --sysroot "$kept/root" \
    -c "env LD_LIBRARY_PATH=/tmp/sql /tmp/sql/sqlite3 /tmp/sql/db '.read /tmp/sql/load.sql'" \
    >"$work/out" 2>"$work/log" || fail "$(cat "$work/log")"
  stop_board "$board"
  [[ $(tail -n 1 "$work/out") == ok ]] || fail "sqlite3 printed: $(cat "$work/out")"
  grep -q ' 0 lost$' "$work/log" || fail "boardtap lost samples: $(cat "$work/log")"

  # Every sample of the process counts, those in the kernel and the dynamic linker too.
  "$boardtap" report --json --tree --no-inline --sysroot "$kept/root" "$work/profile.btr" >"$work/tree" \
    2>"$work/log" || fail "$(cat "$work/log")"
  read -r samples cut started < <(jq --raw-output --slurp '[(.[] | select(.type == "total") | .samples, .cut),
    ([.[] | select(.type == "call" and .depth == 0 and .symbol == "_start") | .total_samples] | add // 0)]
    | @tsv' "$work/tree")
  percent() { awk "BEGIN { printf \"%.1f%%\", 100 * $1 / $samples }"; }
  show "$board" "$(cat "$kept/version")" "$samples" "$(percent "$started")" "$(percent $((samples - cut)))"
  ((100 * started >= least * samples)) || short+=("$board")
done
((${#short[@]} == 0)) || fail "under $least% of the stacks reach the start on ${short[*]}"
