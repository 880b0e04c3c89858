#!/usr/bin/env bash
# Installs what is missing, builds into build/ and runs a short benchmark on this machine.
#
#   jobscripts/local.sh                                MoE dispatch and combine on 2 ranks
#   RANKS=4 jobscripts/local.sh coll --op allreduce    any other moebench command
#   MOEBENCH_CUDA=ON jobscripts/local.sh               build the GPU code although no GPU is here
set -euo pipefail
caller=$PWD
cd "$(dirname "$0")/.."
# shellcheck source=jobscripts/setup.sh
source jobscripts/setup.sh

install_build_dependencies
cuda=OFF
if [[ $(nvidia-smi --list-gpus 2>/dev/null) == GPU* ]]; then cuda=AUTO; fi
build default programs "-DMOEBENCH_CUDA=${MOEBENCH_CUDA:-$cuda}"

# Open MPI 4 and 5 otherwise refuse root, and a machine with one core.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
(($# > 0)) || set -- moe --model deepseek-v3 --tokens 16,128
program=$PWD/build/bin/moebench
cd "$caller"
mpirun -np "${RANKS:-2}" "$program" "$@"
