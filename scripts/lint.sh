# shellcheck shell=bash disable=SC2154
# ./dev lint [FILE...]

# Prints the path of scripts/own_code_only.cc as a plugin, which is built and checked once.
tidy_plugin() {
  local source=scripts/own_code_only.cc version key plugin flags
  version=$(clang-tidy --version | grep -oP 'version \K\d+')
  key=$(cat "$source" .clang-tidy | md5sum)
  plugin=${XDG_CACHE_HOME:-$HOME/.cache}/boardtap/tidy/plugin-$version-${key%% *}.so
  if [[ ! -e $plugin ]]; then
    flags=(-std=c++17 -isystem "/usr/lib/llvm-$version/include")
    mkdir -p "$(dirname "$plugin")"
    g++ "${flags[@]}" -Wall -Werror -shared -fPIC "$source" -o "$plugin.$$" || return
    clang-tidy -load "$plugin.$$" --quiet "$source" -- "${flags[@]}" >&2 || return
    mv "$plugin.$$" "$plugin"
  fi
  echo "$plugin"
}

lint() {
  local files=("$@") file plugin cxx=() units=() shell=() status=0
  ((${#files[@]} > 0)) || mapfile -t files < <(find dev .ci bench boards packaging scripts src tests -type f | sort)
  for file in "${files[@]}"; do
    case $file in
      tests/programs/*.cc | scripts/*.cc) cxx+=("$file") ;;
      *.cc) cxx+=("$file") units+=("$file") ;;
      *.h) cxx+=("$file") ;;
      *.sh | *.bash) shell+=("$file") ;;
      *.stp | tests/fuzz/seeds/*) ;;
      *) if grep -qaxE '#!/bin/(bash|sh|busybox sh)' <(head -n 1 "$file"); then shell+=("$file"); fi ;;
    esac
  done

  if ((${#cxx[@]} > 0)); then
    step "clang-format: ${#cxx[@]} files"
    clang-format --dry-run --Werror "${cxx[@]}" || status=1
  fi
  if ((${#shell[@]} > 0)); then
    step "shellcheck: ${#shell[@]} files"
    shellcheck --external-sources "${shell[@]}" || status=1
  fi
  if ((${#units[@]} > 0)); then
    step "clang-tidy: ${#units[@]} files"
    configure
    plugin=$(tidy_plugin) || return
    # Files that are named are few, and are checked one at a time.
    (($# == 0)) || jobs=1
    printf '%s\0' "${units[@]}" |
      xargs -0 -n 1 -P "$jobs" scripts/tidy "$plugin" "$(clang-tidy --version | grep version)" ||
      status=1
  fi
  return "$status"
}
