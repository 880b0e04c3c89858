#!/usr/bin/env bash
# Builds the shaders with a stand-in for xcrun, first without the offline compiler and then with it.
#
#   test.sh CMAKE [CMAKE_OPTION...]
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake=$1
options=("${@:2}" -S "$(dirname "$0")" -B "$work/build" "-DMOEBENCH_XCRUN=$work/xcrun")

# embedded <body of xcrun>
embedded() {
  printf '#!/usr/bin/env bash\n%s\n' "$1" >"$work/xcrun"
  chmod +x "$work/xcrun"
  "$cmake" "${options[@]}" >&2
  "$cmake" --build "$work/build" >&2
  "$work/build/print"
}

embedded 'echo "unable to find utility metal" >&2; exit 72' >"$work/found"
cmp /dev/null "$work/found"

# shellcheck disable=SC2016  # for the stand-in to expand
embedded 'case "$*" in
  "-sdk macosx metal -fno-fast-math -ffp-contract=off -std=macos-metal2.4 -mmacosx-version-min=12.0 -c "*)
    cp "${*: -3:1}" "${*: -1}" ;;
  "-sdk macosx metallib "*) { printf "MTLB\0\377"; cat "$4"; } >"${*: -1}" ;;
  *) exit 1 ;;
esac' >"$work/found"
{
  printf 'MTLB\0\377'
  cat "$work/build/kernels/shaders.metal"
} | cmp - "$work/found"
