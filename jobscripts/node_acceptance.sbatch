#!/usr/bin/env bash
# Tests new or repaired nodes against each other, with one rank for each GPU, or two without GPUs.
# The job fails unless they pass. Options after the script's name go to 'moebench health'.
#
#   sbatch -N64 --gpus-per-node=8 jobscripts/node_acceptance.sbatch --expect 400Gb/s --duration 10m
#   sbatch -N4 --nodelist=NEW,AND,THREE,GOOD jobscripts/node_acceptance.sbatch --expect EARLIER_RUN
#
# Its last lines name the nodes that are NOT ACCEPTED, SUSPECT, NOT TESTED and ACCEPTED. Unless the
# links met --expect, --system or the rate of their ports, the last says SPEED NOT JUDGED.
# MOEBENCH names the program [build/bin/moebench, else the one in PATH].
# OUT names a new folder [moebench-<job id>].
#SBATCH --job-name=moebench-acceptance
#SBATCH --output=%x-%j.log
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=60
set -euo pipefail
program=${MOEBENCH:-$(command -v build/bin/moebench || echo moebench)}
# On few nodes Slurm's other fences do not wait, and Open MPI can then crash in MPI_Init.
export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring}
out=${OUT:-moebench-$SLURM_JOB_ID}
# Newer versions of srun inherit these, and then cut a step down to some of the node.
unset SLURM_CPUS_PER_TASK SLURM_CPUS_PER_GPU SLURM_TRES_PER_TASK SLURM_GPU_BIND

not_tested() {
  echo "NOT TESTED: $SLURM_JOB_NODELIST; the reason is above"
  exit "$1"
}

# An exclusive job holds all of a node's GPUs, but a step gets those that were asked for.
gpus=$(env -u SLURM_GPUS_ON_NODE srun --mpi=none --ntasks="$SLURM_JOB_NUM_NODES" \
  --ntasks-per-node=1 bash -c "echo gpus=\${SLURM_GPUS_ON_NODE:-0}" |
  sed -n 's/^gpus=//p' | sort -u) || not_tested 3
if [[ $gpus == *[!0-9]* ]]; then
  echo "The nodes got different numbers of GPUs; submit the job with --gpus-per-node." >&2
  not_tested 2
fi
# GPUs must not pass untested because nobody asked for them.
if ((gpus == 0 && ${SLURM_GPUS_ON_NODE:-0} > 0)); then
  gpus=$SLURM_GPUS_ON_NODE
  export SLURM_GPUS_PER_NODE=$gpus
fi
ranks_per_node=${SLURM_NTASKS_PER_NODE:-$((gpus > 0 ? gpus : 2))}

# Named, so that GPUs which cannot run fail the job and are not merely skipped.
if ((gpus > 0)); then set -- --backend nccl "$@"; fi

# The ranks get the whole node, and share out its GPUs, cores and NUMA nodes by themselves.
status=0
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --ntasks=$((SLURM_JOB_NUM_NODES * ranks_per_node)) \
  --ntasks-per-node="$ranks_per_node" --whole --cpu-bind=none \
  ${SLURM_GPUS_PER_TASK:+--gpu-bind=none} \
  "$program" health --duration 20 "$@" --out "$out" || status=$?

table=$out/health/nodes.csv
if [[ ! -f $table ]] || ((status == 2)); then not_tested $((status == 0 ? 3 : status)); fi

# usage: name_nodes LABEL AWK_CONDITION [ADVICE]. Fails if no row of the table meets the condition.
name_nodes() {
  local hosts
  hosts=$(awk -F, "NR > 1 && ($2) { print \$1 }" "$table" | paste -sd,)
  [[ -n $hosts ]] && echo "$1: $(scontrol show hostlistsorted "$hosts")${3:+; $3}"
}

# shellcheck disable=SC2016  # the fields are awk's
{
  named=1
  if name_nodes "NOT ACCEPTED" '$2 == "drain"' "see $table"; then
    name_nodes "SUSPECT" '$2 == "suspect"' "see $table" || true
  else
    name_nodes "NOT ACCEPTED" '$2 == "suspect"' "they are suspect; see $table" || named=0
  fi
  name_nodes "NOT TESTED" '$2 == "untested"' "see $table" && status=$((status == 0 ? 3 : status))
  fabric=$(awk -F, '$1 ~ /^slow_(switch|rail)$/ { print $2 ($1 == "slow_switch" && $3 ? " or " $3 : "") }' \
    "$out/health/findings.csv" | paste -sd,)
  if [[ -n $fabric ]]; then
    echo "NOT ACCEPTED: the network, at $fabric; see $out/summary.md"
  elif ((status == 1 && !named)); then
    echo "NOT ACCEPTED: a fault that names no node; see $out/summary.md"
    exit 1
  fi
  if ((status > 1)); then
    name_nodes "NOT TESTED" '$2 == "good"' "the run did not finish" || true
  else
    name_nodes "ACCEPTED" '$2 == "good" && !/speed not judged/' || true
    name_nodes "ACCEPTED, SPEED NOT JUDGED" '$2 == "good" && /speed not judged/' "see $table" || true
  fi
}
exit "$status"
