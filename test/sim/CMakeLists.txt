# Stand-ins for the GPU, the CUDA runtime and NCCL. They are compiled against NVIDIA's headers and
# define only the functions in use, so a new call in the product fails to link until it has one.
# Some are stricter than CUDA, which can, for one, open the IPC handle of a hidden GPU. A graph's
# nodes replay one at a time in the order of capture, so a missing dependency goes unseen.
# bin/nvidia-smi describes the simulated links, if it comes first on PATH.
add_subdirectory(executor)
add_subdirectory(nvml)
if(NOT MOEBENCH_HAVE_CUDA)
  return()
endif()
add_subdirectory(cuda)
add_subdirectory(nccl)
if(MOEBENCH_HAVE_NCCL_EP)
  add_subdirectory(nccl_ep)
endif()
add_subdirectory(tests)

# Not installed: its times are not speeds.
moebench_program(moebench-sim moebench_comm moebench_kernels_cuda_sim moebench_sim_nccl
                 $<TARGET_NAME_IF_EXISTS:moebench_sim_nccl_ep>)
