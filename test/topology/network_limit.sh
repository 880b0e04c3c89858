#!/usr/bin/env bash
# The NICs' rate reaches a run's tables, on the test cluster's nodes with mock Slingshot cards.
set -euo pipefail
if [[ -z ${MOEBENCH_CLUSTER:-} ]]; then
  echo "usage: test/run/launch/slurm.sh --default-mpi pmix $0 MOEBENCH" >&2
  exit 2
fi
program=$(realpath "$1")
cd "$(mktemp -d)"
for card in 0 1 2; do
  link=class/cxi/cxi$card/device/net/hsn$card
  mkdir -p "$link"
  echo 1 >"$link/carrier"
  echo 100 >"$link/speed"
done

# run <arguments of moebench>: on each node two ranks, which name a card each.
run() {
  # shellcheck disable=SC2016  # for each rank to expand
  OMPI_MCA_mpi_yield_when_idle=1 srun -N2 --ntasks-per-node=2 unshare --mount sh -ec \
    'mount --bind class /sys/class; FI_CXI_DEVICE_NAME=cxi$SLURM_LOCALID exec "$@"' rank \
    "$program" "$@"
}
moe=(moe --backend mpi --hidden 64 --tokens 8 --samples 1 --warmup 0)

# The least time of a run's dispatch in us, from its median and limit_percent; 0 if it has no limit.
least_us() {
  awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i }
           NR == 2 { printf "%.0f", $at["median_us"] * $at["limit_percent"] / 100 }' "$1/summary.csv"
}

set -x
run "${moe[@]}" --out found
run "${moe[@]}" --out stated --inter-node 100Mb/s
test "$(least_us found)" -gt 0
test "$(least_us found)" = "$(least_us stated)"

echo -1 >class/cxi/cxi1/device/net/hsn1/speed
run "${moe[@]}" --out unknown
test "$(least_us unknown)" = 0
grep 'cxi1 does not tell its rate' unknown/summary.md
# Its status depends on the times.
"$program" compare found unknown >differences || true
grep -E '^nics +cxi0 cxi1, but not cxi2 +none of cxi0 cxi1 cxi2$' differences
