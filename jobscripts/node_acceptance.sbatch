#!/usr/bin/env bash
# Tests new or repaired nodes against each other, with one rank for each GPU, or two without GPUs.
# The job fails unless they pass. Options after the script's name go to 'moebench health'.
#
#   sbatch -N64 --gpus-per-node=8 jobscripts/node_acceptance.sbatch --expect 400Gb/s --duration 10m
#   sbatch -N4 --nodelist=NEW,AND,THREE,GOOD jobscripts/node_acceptance.sbatch --expect EARLIER_RUN
#
# Without --expect, nodes that are all equally slow pass.
# MOEBENCH names the program [build/bin/moebench, else the one in PATH].
# OUT names a new folder [moebench-<job id>].
#SBATCH --job-name=moebench-acceptance
#SBATCH --output=%x-%j.log
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=60
set -euo pipefail
program=${MOEBENCH:-$(command -v build/bin/moebench || echo moebench)}
out=${OUT:-moebench-$SLURM_JOB_ID}
gpus=${SLURM_GPUS_ON_NODE:-0}
ranks_per_node=${SLURM_NTASKS_PER_NODE:-$((gpus > 0 ? gpus : 2))}

# Named, so that GPUs which cannot run fail the job and are not merely skipped.
if ((gpus > 0)); then set -- --backend nccl "$@"; fi

status=0
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --ntasks=$((SLURM_JOB_NUM_NODES * ranks_per_node)) \
  --ntasks-per-node="$ranks_per_node" --cpus-per-task=$((SLURM_CPUS_ON_NODE / ranks_per_node)) \
  --cpu-bind=none "$program" health --duration 20 "$@" --out "$out" || status=$?

if ((status == 0)); then
  echo "ACCEPTED: $SLURM_JOB_NODELIST"
elif [[ -f $out/health/findings.csv ]] && ((status != 2)); then
  echo "NOT ACCEPTED: $SLURM_JOB_NODELIST; see $out/summary.md and $out/health/findings.csv"
else
  echo "NOT TESTED: $SLURM_JOB_NODELIST; the reason is above"
fi
exit "$status"
