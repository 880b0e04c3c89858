# Sets `out` to the default of CMAKE_CUDA_ARCHITECTURES, given the compute capabilities that nvcc
# knows and those of the GPUs to build for, both as 80;89.
#
# Every architecture compiles all kernels once more, so the default is the least that runs anywhere:
# Ampere's code, which Ada runs too, and Hopper's with its PTX, which the driver compiles for
# Blackwell and later. A wanted GPU gets code of its own if nvcc knows it.
function(moebench_cuda_architectures out known wanted)
  set(architectures 80-real 90)
  foreach(gpu IN LISTS wanted)
    if(gpu IN_LIST known AND gpu GREATER 80 AND NOT gpu EQUAL 90)
      list(APPEND architectures ${gpu}-real)
    endif()
  endforeach()
  list(REMOVE_DUPLICATES architectures)
  set(${out} "${architectures}" PARENT_SCOPE)
endfunction()
