# The architectures that a build chooses. No GPU is needed.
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
