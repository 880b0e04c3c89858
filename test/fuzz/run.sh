#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer and the sanitizers: run.sh [SECONDS [TARGET...]]
# Needs Clang and its runtime libraries. What it finds is left in build-fuzz/found/.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:-60}
build="build-fuzz"

if [[ ! -f $build/CMakeCache.txt ]]; then
  cmake -S . -B $build -DCMAKE_CXX_COMPILER="${CXX:-clang++-22}" -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1" -DMOEBENCH_CUDA=OFF \
    -DMOEBENCH_SANITIZE=address,undefined,float-cast-overflow,fuzzer-no-link
fi
cmake --build $build --target fuzzer -j "$(getconf _NPROCESSORS_ONLN)"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failed=0
ran=0
while read -r name seeds; do
  [[ $# -le 1 || " ${*:2} " == *" $name "* ]] || continue
  ran=1
  mkdir -p "$build/corpus/$name" $build/found
  log=$build/found/$name.log
  if $build/test/fuzz/fuzzer --target="$name" --scratch="$scratch" -max_total_time="$seconds" \
    -timeout=20 -artifact_prefix="$build/found/$name-" "$build/corpus/$name" "$seeds" 2>"$log"; then
    echo "$name: $(tail -n 1 "$log")"
  else
    echo "$name: FAILED, see $log"
    failed=1
  fi
done < <($build/test/fuzz/fuzzer 2>/dev/null)
if ((ran == 0)); then
  echo "no such target; test/fuzz/targets.cpp lists them" >&2
  exit 2
fi
exit $failed
