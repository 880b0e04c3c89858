#!/usr/bin/env bash
# MoE dispatch and combine on 1, 2, 4, ... and all nodes of the job, and one report of those runs.
# Options after the script's name go to 'moebench moe'.
#
#   sbatch -N16 jobscripts/moe_scaling.sbatch --model qwen3-235b
#   TOKENS=128,4096 sbatch -N16 --gpus-per-node=8 --ntasks-per-node=8 \
#       jobscripts/moe_scaling.sbatch --backend nccl,ipc --dtype fp8
#
# MOEBENCH names the program [build/bin/moebench, else the one in PATH].
# TOKENS lists the tokens on each rank [128]. OUT names a new folder [moebench-<job id>].
#SBATCH --job-name=moebench-scaling
#SBATCH --output=%x-%j.log
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --exclusive
#SBATCH --time=60
set -euo pipefail
program=${MOEBENCH:-$(command -v build/bin/moebench || echo moebench)}
out=${OUT:-moebench-$SLURM_JOB_ID}
ranks_per_node=${SLURM_NTASKS_PER_NODE:-1}
binding=(--cpus-per-task="${SLURM_CPUS_PER_TASK:-1}")
if ((${SLURM_GPUS_ON_NODE:-0} > 0)); then
  # NCCL's threads need cores too. Each rank picks a GPU and sits beside it by itself.
  binding=(--cpus-per-task="${SLURM_CPUS_PER_TASK:-$((SLURM_CPUS_ON_NODE / ranks_per_node))}"
    --cpu-bind=none --gpu-bind=none)
fi

counts=()
for ((nodes = 1; nodes < SLURM_JOB_NUM_NODES; nodes *= 2)); do counts+=("$nodes"); done
counts+=("$SLURM_JOB_NUM_NODES")

runs=()
status=0
for nodes in "${counts[@]}"; do
  run=$out/nodes-$nodes
  # A size that fails must not cost the others their place in the report.
  srun --mpi="${SLURM_MPI_TYPE:-pmix}" --nodes="$nodes" --ntasks=$((nodes * ranks_per_node)) \
    "${binding[@]}" "$program" moe --tokens "${TOKENS:-128}" "$@" --out "$run" || status=$?
  if [[ -d $run/raw ]]; then runs+=("$run"); fi
done
if ((${#runs[@]} > 0)); then "$program" report "${runs[@]}" --out "$out/all" >/dev/null; fi
if [[ -f $out/all/summary.md ]]; then
  # The table by rank count stands before the runs' own pages, which were printed above.
  sed '/^# moebench: /,$d' "$out/all/summary.md"
  echo "All node counts are in $out/all/summary.csv."
fi
exit "$status"
