#!/bin/bash
# Writes docs/reference/library/ from the comments in library/. With --check, fails if that would change it.
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$0")/.."

# Prints the page for "functions" or for "probes".
page() {
  find library -name '*.stp' -o -name '*.stpm' | sort |
    xargs awk -v page="$1" -f scripts/library-reference.awk
}

mkdir -p docs/reference/library
for name in functions probes; do
  text=$(page "$name")
  if [[ ${1:-} != --check ]]; then
    printf '%s\n' "$text" >"docs/reference/library/$name.md"
  elif ! diff -u "docs/reference/library/$name.md" - <<<"$text"; then
    echo "docs/reference/library/$name.md is out of date: run scripts/library-reference.sh" >&2
    exit 1
  fi
done
