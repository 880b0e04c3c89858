#!/usr/bin/env bash
# jobscripts/node_check.sh as Slurm starts a HealthCheckProgram, with a stand-in for scontrol.
# usage: node_check_test.sh MOEBENCH
set -euo pipefail
script=$(realpath "$(dirname "$0")/../../../jobscripts/node_check.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir bin
printf '#!/bin/sh\necho "$*" >>%s/drained\n' "$work" >bin/scontrol
chmod +x bin/scontrol
cat >defaults <<END
MOEBENCH='$1' OUT='$work/kept' PROMETHEUS='$work/node.prom' BURN_IN=1ms
export PATH='$work/bin:$PATH' MOEBENCH_SYSFS='$work/sys' ASAN_OPTIONS=detect_leaks=0
END

fail() {
  echo "FAILED: $1"
  cat log
  exit 1
}
# check <wanted status> [option ...]
check() {
  local status=0
  env -i SLURMD_NODENAME=gpu17 MOEBENCH_DEFAULTS="$work/defaults" \
    taskset -c "$(cut -d ' ' -f 39 /proc/self/stat)" "$script" --samples 1 --warmup 0 "${@:2}" \
    >log 2>&1 || status=$?
  ((status == $1)) || fail "the status is $status, not $1"
}

check 0
grep -q '^moebench_node_verdict' node.prom || fail "no metrics were written"
# No machine has as many GPUs.
echo '{"base": "h100-sxm", "gpus_per_node": 999}' >large.json
check 1 --system large.json
[[ ! -e drained ]] || fail "a node was drained without DRAIN=1"
echo DRAIN=1 >>defaults
check 1 --system large.json
[[ $(cat drained) == 'update NodeName=gpu17 State=DRAIN Reason=moebench: '*999* ]] || fail "$(cat drained)"
[[ $(cd kept/* && echo *) == 'last last-failed lock' ]] || fail "runs pile up: $(ls kept/*)"

exec 8>>"kept/$(uname -n)/lock"
flock 8
check 3
grep -q 'still running' log || fail "two checks ran at once"
