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

# Fails if code outside src/arch asks which CPU it has, or takes the word size for the answer.
check_cpu_tests() {
  local names='Cpu::(?!Other\b)[A-Z]|\b(arm|arm64)::|"arch/arm|__(arm|aarch64|x86_64)__'
  local elf='\b(EM|R|PT|NT|EF)_(ARM|AARCH64)|"(aarch64|armv\d|__arm64_)'
  local sizes='(\bword(_size)?_?(\(\))?|sizeof\((void\*|long|Word)\)) [=!]= [48]\b'
  grep -HnP "^(?!\s*//).*($names|$elf|$sizes)" "$@" || return 0
  echo "Ask a descriptor in src/arch instead: see arch/cpu.h and arch/host/cpu.h." >&2
  return 1
}

lint() {
  local files=("$@") file plugin cxx=() units=() shell=() portable=() status=0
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
    [[ $file != src/*.@(cc|h) || $file == src/arch/* ]] || portable+=("$file")
  done

  if ((${#portable[@]} > 0)); then
    step "CPU tests outside src/arch: ${#portable[@]} files"
    check_cpu_tests "${portable[@]}" || status=1
  fi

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
