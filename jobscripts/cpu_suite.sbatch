#!/usr/bin/env bash
# Every benchmark in host memory. Options after the script's name go to 'moebench suite'.
#
#   sbatch jobscripts/cpu_suite.sbatch
#   sbatch -p PARTITION -N8 --ntasks-per-node=16 jobscripts/cpu_suite.sbatch --preset full
#
# MOEBENCH names the program [build/bin/moebench, else the one in PATH].
#SBATCH --job-name=moebench-cpu
#SBATCH --output=%x-%j.log
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=2
#SBATCH --exclusive
#SBATCH --time=30
set -euo pipefail
program=${MOEBENCH:-$(command -v build/bin/moebench || echo moebench)}

# Some versions of srun do not inherit --cpus-per-task. A rank's second core runs async's queue.
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  "$program" suite --backend mpi,shm "$@"
