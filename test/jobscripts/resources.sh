#!/usr/bin/env bash
# What the job scripts get from Slurm for their ranks, with a stand-in for moebench. Runs in the
# test cluster, whose two nodes claim 4 CPUs and 4 GPUs each.
set -euo pipefail
if [[ -z ${MOEBENCH_CLUSTER:-} ]]; then
  echo "usage: test/run/launch/slurm.sh --gpus 4 $0" >&2
  exit 2
fi
scripts=$(realpath "$(dirname "$0")/../../jobscripts")
cd "$(mktemp -d)"

export MOEBENCH=$PWD/stand-in SLURM_MPI_TYPE=none
unset SLURM_PMIX_FENCE
cat >"$MOEBENCH" <<'END'
#!/bin/sh
[ "$SLURM_PROCID" = 0 ] || exit 0
echo "ranks=$SLURM_STEP_TASKS_PER_NODE cpus=$SLURM_CPUS_ON_NODE each=$SLURM_CPUS_PER_TASK" \
  "fence=$SLURM_PMIX_FENCE" \
  "bind=$SLURM_CPU_BIND_TYPE gpus=$CUDA_VISIBLE_DEVICES $(scontrol show job "$SLURM_JOB_ID" | grep -o 'MinMemory[^ ]*')"
END
chmod +x "$MOEBENCH"

status=0
# expect <script> <options of sbatch> <pattern of a line> ...
expect() {
  local job options wanted
  read -ra options <<<"$2"
  job=$(sbatch --parsable --output=log "${options[@]}" "$scripts/$1.sbatch")
  while [[ $(squeue --noheader --jobs "$job") ]]; do sleep 0.1; done
  wanted=$(printf '%s\n' "${@:3}")
  # shellcheck disable=SC2053  # it is a pattern
  if [[ $(grep -v -e '^srun: ' log) != $wanted ]]; then
    printf 'FAILED: sbatch %s %s.sbatch should print\n%s\nbut printed\n' "$2" "$1" "$wanted"
    cat log
    status=1
  fi
}

# step <ranks on each node> <visible GPUs>: always with all cores, unbound, and all memory.
step() { echo "ranks=$1 cpus=4 each= fence=ring bind=none gpus=$2 MinMemoryNode=0"; }

expect cpu_suite "--ntasks-per-node=1" "$(step '1(x2)' '')"
expect gpu_suite "--gpus-per-node=toy:3" "$(step '3(x2)' 0,1,2)"
expect moe_scaling "--cpus-per-task=1" "$(step 2 '')" "$(step '2(x2)' '')"
expect moe_scaling "--gres=gpu:3" "$(step 3 0,1,2)" "$(step '3(x2)' 0,1,2)"
expect moe_scaling "--gpus=8" "$(step 4 0,1,2,3)" "$(step '4(x2)' 0,1,2,3)"
# The stand-in leaves no verdict, so it must get nothing accepted.
# Slurm 22.05 shows unbound ranks their GPUs by leaving the variable unset.
expect node_acceptance "--gpus-per-task=1 --ntasks-per-node=2" "$(step '2(x2)' '?(0,1)')" \
  "NOT TESTED: *"
expect node_acceptance "" "$(step '4(x2)' 0,1,2,3)" "NOT TESTED: *"
expect node_acceptance "--gpus=3" \
  "The nodes got different numbers of GPUs; submit the job with --gpus-per-node." "NOT TESTED: *"
exit "$status"
