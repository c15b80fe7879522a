#!/bin/bash
# An older 32-bit distribution: Debian 11's armmp kernel, Linux 5.10.
# shellcheck source=boards/armv7.sh
source "$(dirname "$0")/armv7.sh"

kernel_suite=bullseye
# Its security updates have ended, and their packages are gone.
# shellcheck disable=SC2016 # mmdebstrap's shell expands it.
suite_options=(--setup-hook='sed -i /-security/d "$1/etc/apt/sources.list"')

run_recipe "$@"
