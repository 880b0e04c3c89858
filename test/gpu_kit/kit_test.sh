#!/usr/bin/env bash
# Packs the kit with the simulator's programs, and runs it from another folder on one simulated GPU,
# without the checkout, the system's MPI and HDF5, or a network.
#
#   kit_test.sh SOURCE_DIR BUILD_DIR
set -euo pipefail
source=$1 build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
set -o errtrace
cd "$scratch"

skip() {
  echo "skipped: $1"
  exit 77
}
[[ $(ompi_info --version 2>/dev/null) == "Open MPI v4."* ]] || skip "the kit carries only Open MPI 4"
[[ $scratch != "$source"/* && $scratch != "$build"/* ]] || skip "TMPDIR is inside the checkout"
unshare --mount --net --map-root-user ip link set lo up 2>/dev/null ||
  skip "hiding MPI and the network needs namespaces and ip"

# It passes with one tool, finds a fault with another, and hangs with the third if asked to.
mkdir sanitizer
touch sanitizer/libsanitizer-collection.so empty
cat >sanitizer/compute-sanitizer <<'END'
#!/bin/sh
[ "$2" = racecheck ] && echo "========= Error: a planted race" && exit 9
[ "$2" = memcheck ] && [ -n "${HANG:-}" ] && exec sleep 600
shift 6
exec "$@"
END
chmod +x sanitizer/compute-sanitizer

# exits STATUS COMMAND...     Its output is kept in `said`.
exits() {
  local status=0
  "${@:2}" >said 2>&1 || status=$?
  cat said
  [[ $status == "$1" ]]
}

pack=("$source/test/gpu_kit.sh" --simulated --build "$build")
exits 2 "${pack[@]}" sanitizer
grep -q 'is no kit' said
exits 2 env MOEBENCH_KIT_MIB=1 "${pack[@]}" packed
grep -q 'must stay under 1;' said
exits 0 env "PATH=$scratch/sanitizer:$PATH" "${pack[@]}" packed
mv packed "moved here"
rm -r sanitizer

{
  printf '%s\n' "$build" "$source"
  for path in pkglibdir pkgdatadir; do ompi_info --path $path --parsable | cut -d: -f3-; done
  realpath "$(command -v mpirun)"
  PATH=$PATH:/sbin ldconfig -p | awk '$1 ~ /^lib(mpi|open-|mca_|pmix|hdf5|hwloc|icu)/ {print $NF}' |
    xargs -r realpath | sort -u
  # A real one would be preferred, and cannot watch the simulator.
  PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin type -ap compute-sanitizer || true
} >hidden
# shellcheck disable=SC2016
run=(unshare --mount --net --map-root-user sh -ec 'ip link set lo up
  while read -r path; do
    if [ -d "$path" ]; then mount -t tmpfs none "$path"
    elif [ -e "$path" ]; then mount --bind empty "$path"; fi
  done <hidden
  exec env MOEBENCH_SIM_GPUS=1 MOEBENCH_SIM_MEMORY_MIB=120 MOEBENCH_SIM_LAZY_MS=5 "$@"' sh)
kit=("moved here/run" --quick)

exits 1 "${run[@]}" "${kit[@]}" --out all
steps=$("${kit[@]}" --list | wc -l)
grep -qx '# moebench on Simulated GPU' all/results.md
grep -q "^$((steps - 1)) passed, 1 failed and 0 skipped" all/results.md
grep -q '^| racecheck | FAILED .*a planted race' all/results.md
grep -q '^| synccheck | passed' all/results.md
for benchmark in moe coll p2p async health; do
  [[ $(grep -cE "^\| $benchmark-(ipc|nccl|cuda-mpi)-[24] \| passed .*shared GPU" all/results.md) == 6 ]]
done
grep -q '^| allreduce | shm |' all/results.md
tar -xzf all/details.tar.gz runs/moe-ipc-4/summary.csv logs/kernels-test.log

exits 0 "${run[@]}" MOEBENCH_SIM_GPUS=2 "${kit[@]}" --only '^moe-nccl-2$' --out apart
grep -qE '^\| moe-nccl-2 \| passed .* ok \|$' apart/results.md

exits 3 "${run[@]}" MOEBENCH_SIM_CUDA_AWARE=0 "${kit[@]}" --only '^moe-cuda-mpi-2$' --out unaware
grep -q '^Skipped (.*CUDA-aware.*): moe-cuda-mpi-2$' unaware/results.md

exits 1 "${run[@]}" HANG=1 timeout 60 "${kit[@]}" --only 'memcheck|synccheck' --seconds 6 --out late
grep -q '^| memcheck | FAILED .* stopped after' late/results.md
grep -q '^Skipped (no time was left.*): synccheck$' late/results.md
