#!/usr/bin/env bash
# MoE dispatch and combine on 1, 2, 4, ... and all nodes of the job, and one report of those runs.
# Without --ntasks-per-node, a node runs one rank for each GPU that was asked for, or else two.
# Options after the script's name go to 'moebench moe'.
#
#   sbatch -N16 jobscripts/moe_scaling.sbatch --model qwen3-235b
#   TOKENS=128,4096 sbatch -N16 --gpus-per-node=8 \
#       jobscripts/moe_scaling.sbatch --backend nccl,ipc --dtype fp8
#
# MOEBENCH names the program [build/bin/moebench, else the one in PATH].
# TOKENS lists the tokens on each rank [128]. OUT names a new folder [moebench-<job id>].
#SBATCH --job-name=moebench-scaling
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

# An exclusive job holds all of a node's GPUs, but a step gets those that were asked for.
gpus=$(env -u SLURM_GPUS_ON_NODE srun --mpi=none --ntasks="$SLURM_JOB_NUM_NODES" \
  --ntasks-per-node=1 bash -c "echo gpus=\${SLURM_GPUS_ON_NODE:-0}" |
  sed -n 's/^gpus=//p' | sort -u) || exit 3
if [[ $gpus == *[!0-9]* ]]; then
  echo "The nodes got different numbers of GPUs; submit the job with --gpus-per-node." >&2
  exit 2
fi
ranks_per_node=${SLURM_NTASKS_PER_NODE:-$((gpus > 0 ? gpus : 2))}
# The total of --gpus would be too many for a step on fewer nodes.
if [[ -v SLURM_GPUS ]]; then export SLURM_GPUS_PER_NODE=$gpus && unset SLURM_GPUS; fi

counts=()
for ((nodes = 1; nodes < SLURM_JOB_NUM_NODES; nodes *= 2)); do counts+=("$nodes"); done
counts+=("$SLURM_JOB_NUM_NODES")

runs=()
status=0
for nodes in "${counts[@]}"; do
  run=$out/nodes-$nodes
  # The ranks get the whole node, and share out its GPUs, cores and NUMA nodes by themselves.
  # A size that fails must not cost the others their place in the report.
  srun --mpi="${SLURM_MPI_TYPE:-pmix}" --nodes="$nodes" --ntasks=$((nodes * ranks_per_node)) \
    --ntasks-per-node="$ranks_per_node" --whole --cpu-bind=none \
    ${SLURM_GPUS_PER_TASK:+--gpu-bind=none} \
    "$program" moe --tokens "${TOKENS:-128}" "$@" --out "$run" || status=$?
  if [[ -d $run/raw ]]; then runs+=("$run"); fi
done
if ((${#runs[@]} > 0)); then "$program" report "${runs[@]}" --out "$out/all" >/dev/null; fi
if [[ -f $out/all/summary.md ]]; then
  # The table by rank count stands before the runs' own pages, which were printed above.
  sed '/^# moebench: /,$d' "$out/all/summary.md"
  echo "All node counts are in $out/all/summary.csv."
fi
exit "$status"
