#!/usr/bin/env bash
# Every benchmark on GPUs, one rank for each. Options after the script's name go to 'moebench suite'.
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
gpus=${SLURM_GPUS_ON_NODE:?the job has no GPUs; submit it with --gpus-per-node}

# Each rank must see all GPUs and cores of its node: it picks a GPU and sits beside it by itself,
# and a hidden GPU cannot be reached over NVLink.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --ntasks=$((SLURM_JOB_NUM_NODES * gpus)) \
  --ntasks-per-node="$gpus" --cpus-per-task=$((SLURM_CPUS_ON_NODE / gpus)) --cpu-bind=none \
  --gpu-bind=none "$program" suite --backend "${BACKENDS:-nccl,ipc}" "$@"
