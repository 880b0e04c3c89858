#!/usr/bin/env bash
# Plants faults in the test cluster, and checks that health names each one and blames nothing else.
# The faults are gross, because all nodes share this machine's cores with whatever else runs here.
# Scenarios after the program's name run in place of all of them.
set -euo pipefail
if [[ -z ${MOEBENCH_CLUSTER:-} ]]; then
  echo "usage: test/run/launch/slurm.sh --nodes 6 --leaves 3 --rails 2 --default-mpi pmix" \
    "$0 MOEBENCH [SCENARIO...]" >&2
  exit 2
fi
MOEBENCH=$(realpath "$1")
shift
acceptance=$(realpath "$(dirname "$0")/../../../jobscripts/node_acceptance.sbatch")
cd "$(mktemp -d)"
export MOEBENCH OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl_tcp_if_include=eth0
brief=(--backend mpi --samples 2 --warmup 1)

skip() {
  echo "skipped: $*" >&2
  exit 77
}

fail() {
  echo "FAILED in $scenario: $*" >&2
  tail -n +1 "$scenario".log "$scenario"/health/*.csv >&2
  exit 1
}

# throttle RATE CABLE...
throttle() {
  for cable in "${@:2}"; do
    tc qdisc add dev "$cable" root tbf rate "$1" burst 16k latency 50ms
    throttled+=("$cable")
  done
}

# health STATUS SRUN_OPTIONS RANK_SETUP [OPTION...]: each rank first runs its setup in a shell.
health() {
  local status=0
  # shellcheck disable=SC2086  # several options
  srun --cpu-bind=none $2 bash -c "$3"'; exec "$@"' rank "$MOEBENCH" health "${brief[@]}" "${@:4}" \
    --out "$scenario" &>"$scenario.log" || status=$?
  ((status == $1)) || fail "the exit status is $status"
}

# accept STATUS [SBATCH_OPTION...]: three nodes, as an administrator submits them.
accept() {
  local job
  job=$(OUT=$scenario sbatch --parsable -w 'node[1-3]' -N3 -o "$scenario.log" "${@:2}" \
    "$acceptance" "${brief[@]}" --sizes 512K --duration 0.1)
  # sbatch --wait polls at ever longer intervals.
  while [[ $(squeue -h -j "$job") ]]; do sleep 0.2; done
  [[ $(scontrol show job "$job") == *" ExitCode=$1:"* ]] || fail "the job did not exit with $1"
}

says() { grep -qE -- "$1" "$scenario.log" || fail "it does not say '$1'"; }
never_says() { ! grep -qE -- "$1" "$scenario.log" || fail "it says '$1'"; }

# finds PATTERN: of all findings' KIND,SUBJECT
finds() {
  local found
  found=$(sed 1d "$scenario/health/findings.csv" | cut -d, -f1,2 | xargs)
  [[ $found =~ ^$1$ ]] || fail "it found '$found', and not '$1'"
}

# gives VERDICT 'NODE ...'
gives() {
  local nodes
  nodes=$(awk -F, -v verdict="$1" '$2 == verdict { print $1 }' "$scenario/health/nodes.csv" | xargs)
  [[ $nodes == "$2" ]] || fail "'$nodes' have the verdict $1, and not '$2'"
}

one_throttled_node() {
  throttle 100mbit port2
  accept 1
  finds slow_node,node2
  gives drain node2
  gives good 'node1 node3'
  says '^NOT ACCEPTED: node2\b'
  says '^ACCEPTED.*: node\[1,3\]'
  says 'scontrol .*=node2 '
}

# Every link has a slow end, so only the ports' own rate can tell.
two_of_three_throttled() {
  throttle 100mbit port2 port3
  accept 1 --ntasks-per-node=1
  says "ports' own rate"
  says '^NOT ACCEPTED'
  never_says '^ACCEPTED'
}

# Unpinned, all links are of one kind, and ranks can move to the core that is free.
slow_uplink() {
  throttle 40mbit uplink2
  health 1 -N6 : --bind none --sizes 256K --skip node
  finds slow_switch,leaf2
  gives drain ''
  # Two of the three pairs share that uplink, so all three cannot pass twice its 0.005 GB/s.
  awk -F, '$1 == "spine" && $3 == 6 && $5 > 0 && $5 < 0.01 && $12 > 0 { found = 1 }
           END { exit !found }' "$scenario/health/load.csv" ||
    fail "the load did not cross the uplink"
}

slow_rail() {
  throttle 40mbit port{1,3,5}-1
  # shellcheck disable=SC2016  # for each rank to expand
  health 1 '-w node[1,3,5] -N3 --ntasks-per-node=2' \
    'export OMPI_MCA_btl_tcp_if_include=eth$SLURM_LOCALID' --bind none --sizes 256K --skip node,load
  finds 'slow_rail,rail 1'
  says eth1
  gives drain ''
}

# Node2 has a core of its own, and shares it with a loop. Its rank is nicer, so that it gets a fifth
# of what the other nodes get, whatever else runs on this machine.
busy_node() {
  local cpus
  mapfile -t cpus < <(grep Cpus_allowed_list /proc/self/status | grep -oE '[0-9]+')
  ((${#cpus[@]} > 1)) || skip "a slow node needs a second CPU"
  # shellcheck disable=SC2016  # for each rank to expand
  OTHERS=${cpus[0]} OWN=${cpus[-1]} health 1 '-w node[1-3] -N3' '
    if [[ $HOSTNAME == node2 ]]; then
      taskset -pc "$OWN" $$
      while kill -0 $$; do :; done &>/dev/null &
      renice -n 7 -p $$
    else
      taskset -pc "$OTHERS" $$
    fi' --sizes 256K --skip load
  finds 'slow_compute,node2 NUMA [0-9]+'
  gives drain node2
  gives good 'node1 node3'
}

tc qdisc add dev top1 root tbf rate 1gbit burst 1m latency 1ms 2>/dev/null ||
  skip "tc cannot add tbf"
tc qdisc del dev top1 root
(($# > 0)) || set -- one_throttled_node two_of_three_throttled slow_uplink slow_rail busy_node
for scenario; do
  throttled=()
  SECONDS=0
  "$scenario"
  for cable in "${throttled[@]}"; do tc qdisc del dev "$cable" root; done
  echo "$scenario: right, in $SECONDS s"
done
