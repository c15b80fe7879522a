# shellcheck shell=bash
# The Debian packages that ./dev needs, by what they are for.

packages_for() {
  case $1 in
    host)
      echo g++ cmake ninja-build ccache pkgconf
      echo libbpf-dev libzstd-dev libtraceevent-dev libprotozero-dev libcapstone-dev libutfcpp-dev
      echo libcli11-dev libdebuginfod-dev libdw-dev libelf-dev libfmt-dev liblzma-dev libmd-dev zlib1g-dev
      ;;
    armv7) echo g++-arm-linux-gnueabihf ;;
    other_agents)
      echo g++-arm-linux-gnueabi
      # On arm64 this compiler is g++ itself.
      [[ $(dpkg --print-architecture) == arm64 ]] || echo g++-aarch64-linux-gnu
      ;;
    boards) echo qemu-system-arm mmdebstrap gpg cpio openssh-client xz-utils ;;
    test) echo libgtest-dev libgmock-dev systemtap-sdt-dev busybox xz-utils zstd babeltrace2 trace-cmd protobuf-compiler jq groff-base ;;
    profile_readers) echo valgrind golang-go chromium ;;
    package) echo dpkg-dev xz-utils ;;
    vendor_kernel) echo make flex bison bc xz-utils ;;
    lint) echo clang-format clang-tidy libclang-dev llvm-dev shellcheck jq ;;
    bench) echo time trace-cmd ;;
    examples) echo systemtap-doc ;;
    fuzz) echo clang libclang-rt-dev libgtest-dev libgmock-dev systemtap-sdt-dev ;;
    new_root) echo mmdebstrap gpg ;;
  esac
}

# usage: missing_packages PURPOSE...
missing_packages() {
  local purpose package
  for purpose; do
    for package in $(packages_for "$purpose"); do
      [[ $(dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] ||
        echo "$package"
    done
  done | awk '!seen[$0]++'
}

# usage: install_packages PURPOSE...
install_packages() {
  local missing as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "error: ./dev needs Debian 12; scripts/packages.sh lists the packages that it uses" >&2
    exit 1
  fi
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "error: packages are missing, and there is no sudo. As root, run" >&2
      echo "  apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  step "Installing${as_root[*]:+, through sudo}: ${missing[*]}"
  # One broken source of someone else's packages should not stop the install.
  "${as_root[@]}" apt-get -qq update || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 \
    install --yes --no-install-recommends "${missing[@]}"
}
