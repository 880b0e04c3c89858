#!/usr/bin/env bash
# The suite on GPUs, one rank for each. Options after the script's name go to 'moebench suite'.
#
#   sbatch -p PARTITION jobscripts/gpu_suite.sbatch
#   sbatch -p PARTITION -N8 --gpus-per-node=4 jobscripts/gpu_suite.sbatch --preset full
#
# MOEBENCH names the program [build/bin/moebench, else the one in PATH].
# BACKENDS lists the back ends [nccl,ipc]; one that cannot run ends the job with the reason.
#SBATCH --job-name=moebench-gpu
#SBATCH --output=%x-%j.log
#SBATCH --nodes=2
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=30
set -euo pipefail
program=${MOEBENCH:-$(command -v build/bin/moebench || echo moebench)}
# On few nodes Slurm's other fences do not wait, and Open MPI can then crash in MPI_Init.
export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring}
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
if ((gpus == 0)); then
  echo "The job has no GPUs; submit it with --gpus-per-node." >&2
  exit 2
fi
ranks_per_node=${SLURM_NTASKS_PER_NODE:-$gpus}

# Each rank must see all GPUs and cores of its node: it picks a GPU and sits beside it by itself,
# and a hidden GPU cannot be reached over NVLink.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --ntasks=$((SLURM_JOB_NUM_NODES * ranks_per_node)) \
  --ntasks-per-node="$ranks_per_node" --whole --cpu-bind=none \
  ${SLURM_GPUS_PER_TASK:+--gpu-bind=none} \
  "$program" suite --backend "${BACKENDS:-nccl,ipc}" "$@"
