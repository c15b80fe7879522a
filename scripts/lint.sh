# shellcheck shell=bash disable=SC2154
# ./dev lint [FILE...]

lint() {
  local files=("$@") file cxx=() units=() shell=() status=0
  ((${#files[@]} > 0)) || mapfile -t files < <(find dev .ci bench boards scripts src tests -type f | sort)
  for file in "${files[@]}"; do
    case $file in
      tests/programs/*.cc) cxx+=("$file") ;;
      *.cc) cxx+=("$file") units+=("$file") ;;
      *.h) cxx+=("$file") ;;
      *.sh) shell+=("$file") ;;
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
    # Files that are named are few, and are checked one at a time.
    (($# == 0)) || jobs=1
    printf '%s\0' "${units[@]}" | xargs -0 -n 1 -P "$jobs" scripts/tidy || status=1
  fi
  return "$status"
}
