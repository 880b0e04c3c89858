#!/bin/bash
# The periodic check of a node. It ends within 45 s, and fails unless the node passes. Options after
# the script's name go to 'moebench node'.
#
#   HealthCheckProgram=/usr/local/share/moebench/jobscripts/node_check.sh      in slurm.conf, with
#   HealthCheckInterval=3600 and HealthCheckNodeState=IDLE, since it takes every core and GPU
#   sbatch -N16 --gpus-per-node=8 jobscripts/node_check.sh      as a job, which also compares nodes
#
# Slurm gives a HealthCheckProgram no variables, so these may also be set in /etc/default/moebench,
# or in the file that MOEBENCH_DEFAULTS names:
# MOEBENCH names the program [build/bin/moebench, else the one in PATH].
# OUT keeps only the runs `last` and `last-failed`, in a folder for each node or job name
#   [/var/tmp/moebench-<user id>, or in a job ./moebench-checks].
# PROMETHEUS names a file for node_exporter's textfile collector [none].
# BURN_IN is how long all processors and GPUs are kept busy [10s].
# DRAIN=1 has this script drain the nodes that moebench says to drain. Otherwise it only reports.
#SBATCH --job-name=moebench-node
#SBATCH --output=%x.log
#SBATCH --open-mode=truncate
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=5
set -euo pipefail
export PATH=$PATH:/usr/local/bin:/usr/bin:/bin HOME=${HOME:-/}
# shellcheck source=/dev/null
if [[ -f ${MOEBENCH_DEFAULTS:=/etc/default/moebench} ]]; then source "$MOEBENCH_DEFAULTS"; fi
program=${MOEBENCH:-$(command -v build/bin/moebench || echo moebench)}

launcher=()
if [[ -n ${SLURM_JOB_ID:-} && -z ${SLURM_STEP_ID:-} ]]; then
  # On few nodes Slurm's other fences do not wait, and Open MPI can then crash in MPI_Init.
  export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring}
  unset SLURM_CPUS_PER_TASK SLURM_CPUS_PER_GPU SLURM_TRES_PER_TASK SLURM_GPU_BIND
  launcher=(srun --mpi="${SLURM_MPI_TYPE:-pmix}" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1
    --whole --cpu-bind=none)
  top=${OUT:-moebench-checks}
  folder=$top/${SLURM_JOB_NAME//[^[:alnum:]_-]/_}
else
  top=${OUT:-/var/tmp/moebench-$EUID}
  folder=$top/$(uname -n)
fi

not_tested() {
  echo "NOT TESTED: $1" >&2
  exit "$2"
}

# It runs as root and removes folders, so nobody else may have prepared the place.
mkdir -p -- "$top"
[[ -O $top && ! -L $top ]] || not_tested "$top is a link or not yours; set OUT to another folder" 2
mkdir -p -- "$folder"
exec 9>>"$folder/lock"
flock --nonblock 9 || not_tested "an earlier check in $folder is still running" 3
rm -rf -- "$folder/last"

status=0
timeout --kill-after=4 40 "${launcher[@]}" "$program" node --duration "${BURN_IN:-10s}" --timeout 20 \
  ${PROMETHEUS:+--prometheus "$PROMETHEUS"} "$@" --out "$folder/last" 9>&- || status=$?
if ((status == 0)); then
  ! grep ',untested,' "$folder/last/health/nodes.csv" || not_tested "see $folder/last/summary.md" 3
  exit 0
fi

if [[ -d $folder/last ]]; then
  rm -rf -- "$folder/last-failed"
  cp -R -- "$folder/last" "$folder/last-failed"
fi
if [[ ${DRAIN:-0} == 1 && -f $folder/last/health/nodes.csv ]]; then
  while IFS=, read -r node verdict reason; do
    [[ $verdict == drain ]] || continue
    # Slurm may know a host by another name than its own.
    if ((${#launcher[@]} == 0)); then node=${SLURMD_NODENAME:-$node}; fi
    scontrol update NodeName="${node%%.*}" State=DRAIN Reason="moebench: ${reason//\"/}" || true
  done <"$folder/last/health/nodes.csv"
fi
((status == 1)) || not_tested "moebench did not finish; the reason is above, or its 40 s ran out" "$status"
exit 1
