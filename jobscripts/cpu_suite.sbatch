#!/usr/bin/env bash
# The suite in host memory. Options after the script's name go to 'moebench suite'.
#
#   sbatch jobscripts/cpu_suite.sbatch
#   sbatch -p PARTITION -N8 --ntasks-per-node=16 jobscripts/cpu_suite.sbatch --preset full
#
# MOEBENCH names the program [build/bin/moebench, else the one in PATH].
#SBATCH --job-name=moebench-cpu
#SBATCH --output=%x-%j.log
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=30
set -euo pipefail
program=${MOEBENCH:-$(command -v build/bin/moebench || echo moebench)}
# On few nodes Slurm's other fences do not wait, and Open MPI can then crash in MPI_Init.
export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring}
# Newer versions of srun inherit these, and then cut a step down to some cores of the node.
unset SLURM_CPUS_PER_TASK SLURM_CPUS_PER_GPU SLURM_TRES_PER_TASK

# The ranks get the whole node, and share out its cores and NUMA nodes by themselves.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --whole --cpu-bind=none \
  "$program" suite --backend mpi,shm "$@"
