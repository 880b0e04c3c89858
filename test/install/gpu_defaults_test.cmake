# The architectures that a build chooses, and the cores that a job script asks for. No GPU is needed.
cmake_minimum_required(VERSION 3.22)
include("${SOURCE}/cmake/CudaArchitectures.cmake")

function(expect known wanted expected)
  moebench_cuda_architectures(chosen "${known}" "${wanted}")
  if(NOT chosen STREQUAL expected)
    message(SEND_ERROR "for the GPUs '${wanted}': expected ${expected}, found ${chosen}")
  endif()
endfunction()

set(cuda_12_0 75 80 86 89 90)
set(cuda_13_0 ${cuda_12_0} 100 103 120)
expect("${cuda_13_0}" "" "80-real;90")
expect("${cuda_13_0}" "75;80;90" "80-real;90")
expect("${cuda_13_0}" "100;100" "80-real;90;100-real")
expect("${cuda_12_0}" "89;100;120" "80-real;90;89-real")

file(WRITE "${SCRATCH}/srun" "#!/bin/sh\necho \"$@\"\n")
file(CHMOD "${SCRATCH}/srun" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
execute_process(
  COMMAND env -i "PATH=${SCRATCH}:$ENV{PATH}" SLURM_JOB_ID=1 SLURM_JOB_NUM_NODES=1
          SLURM_NTASKS_PER_NODE=8 SLURM_GPUS_ON_NODE=8 SLURM_CPUS_ON_NODE=96
          bash "${SOURCE}/jobscripts/moe_scaling.sbatch"
  WORKING_DIRECTORY "${SCRATCH}" OUTPUT_VARIABLE words)
if(NOT words MATCHES "--cpus-per-task=12 --cpu-bind=none")
  message(SEND_ERROR "the GPU ranks do not share the node's cores: srun ${words}")
endif()
